"""Runs a module, some code or a script as Python would, but imports nothing from the current directory.

Usage: run-python.py [--enter DIRECTORY] (-m MODULE | -c CODE | --script FILE) [ARGUMENT...]

With --enter, the program is pipx, and the one that it goes on to run starts in DIRECTORY.
"""
import os
import runpy
import sys
import types


def enter_before_exec(directory):
    execvpe = os.execvpe

    def enter_and_exec(*arguments):
        os.chdir(directory)
        execvpe(*arguments)

    os.execvpe = enter_and_exec


def main(arguments):
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    if arguments[0] == "--enter":
        enter_before_exec(arguments[1])
        arguments = arguments[2:]
    mode, target = arguments[:2]
    sys.argv[:] = [mode] + arguments[2:]
    if mode == "-m":
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    elif mode == "-c":
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        exec(compile(target, "<string>", "exec"), vars(module))
    else:
        runpy.run_path(target, run_name="__main__")


main(sys.argv[1:])
