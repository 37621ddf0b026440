"""What `call`, the REPL and the playground share: typed arguments, live calls, the server's questions, and saving."""
