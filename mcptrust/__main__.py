from mcptrust.cli import main

main()
