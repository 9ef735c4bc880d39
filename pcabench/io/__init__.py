"""Files and objects in memory as data sets: readers, column roles, shards and joins."""
