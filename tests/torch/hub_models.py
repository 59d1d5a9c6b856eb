"""Models from the hub with a batch each, for the benchmarks of whole processes. They need PEFT."""

import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def resnet():
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    batch = {"pixel_values": torch.randn(8, 3, 224, 224), "labels": torch.randint(1000, (8,))}
    return model.train(), batch


def smol_lora():
    import peft

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.config.use_cache = False
    lora = peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    tokens = torch.randint(model.config.vocab_size, (2, 160))
    return peft.get_peft_model(model, lora).train(), {"input_ids": tokens, "labels": tokens}


def whisper():
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    model.config.use_cache = False
    batch = {"input_features": torch.randn(2, 80, 3000), "labels": torch.randint(50000, (2, 32))}
    return model.train(), batch


MODELS = {"ResNet-50": resnet, "SmolLM2 with LoRA": smol_lora, "Whisper-tiny": whisper}
