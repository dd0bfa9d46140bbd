from kinfold.cli import main

main()
