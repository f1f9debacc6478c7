import signal

# A shell's background job ignores Ctrl-C, as do its children, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
