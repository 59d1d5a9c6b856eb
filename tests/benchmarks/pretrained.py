"""Real models, which are downloaded and converted once and then kept under build/."""

from pathlib import Path

from measure import ROOT, reference_script, scratch

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"


def made_once(name: str, script: str, *words: object, environment: str = "reference") -> Path:
    """The file or folder that a script writes to its last argument."""
    path = ROOT / "build/models" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch() as work:  # so that an interrupted script leaves nothing that looks whole
            draft = Path(work, path.name)
            reference_script(script, *words, draft, environment=environment)
            draft.rename(path)
    return path


def folder_of(model: str, weight_type: str) -> Path:
    return made_once(f"{model}-{weight_type}", "save_model.py", model, weight_type)


def gguf_of(model: str, weight_type: str) -> Path:
    name, source = f"{model}-{weight_type}.gguf", folder_of(model, "F32")
    return made_once(name, "make_gguf.py", source, weight_type, environment="llama-cpp")
