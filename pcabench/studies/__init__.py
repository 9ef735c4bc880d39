"""The questions that pcabench answers. A study returns records and draws nothing."""
