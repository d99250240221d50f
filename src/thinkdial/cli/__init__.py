"""The command line. Nothing heavy is imported until the options have been checked."""
