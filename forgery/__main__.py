from forgery.cli import main

main()
