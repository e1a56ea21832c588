from ststorm.cli import main

main()
