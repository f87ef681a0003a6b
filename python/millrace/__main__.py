from _millrace_command import main

main()
