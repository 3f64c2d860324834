"""``python -m radioprint``"""

from radioprint.cli import main

main()
