from actune.cli import main

main()
