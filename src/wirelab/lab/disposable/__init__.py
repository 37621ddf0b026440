"""Disposable files: a server reads the machine's files as usual, and what it writes is thrown away.

There are two ways. Where a mount namespace can be had, the kernel's overlay gives a copy-on-write view at the true
paths (`overlay.py`). Elsewhere the folders are copied, the server is pointed at the copy, and Landlock refuses every
other write (`copied.py`). `files.py` has what they share, and `containment.py` says what neither can hold in.
"""
