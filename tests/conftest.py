import signal


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and several tests send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
