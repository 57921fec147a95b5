from envkiln.cli import main

main()
