"""The worker process, the clock, the referee, the machine description and result records."""
