from bibridge.cli import main

main()
