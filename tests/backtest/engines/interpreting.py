"""Triton's interpreter, less two kinds of work that take most of its time and change no result."""

from dataclasses import replace


def hasten(monkeypatch):
    from triton.runtime import interpreter

    # It patches the language for a launch, and again at every call of a function within it.
    patch, patched = interpreter._patch_lang, set()

    def patch_lang(function):
        if function.__name__ == "simulate":
            patched.clear()
        if (in_triton := function.__module__.startswith("triton.")) in patched:
            return None
        patched.add(in_triton)
        return patch(function)

    monkeypatch.setattr(interpreter, "_patch_lang", patch_lang)
    # It works out whether each sum of integers overflows, and then ignores the answer.
    builder = interpreter.interpreter_builder
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))
