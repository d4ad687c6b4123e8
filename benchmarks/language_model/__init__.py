"""Held-out bits per byte of one language model, trained on each tokenizer at equal compute.

`prepare` trains the tokenizers, `train` trains the models, and `summary` compares them.

    pip install -e '.[torch]' 'torch>=2.9' scipy
    python -m benchmarks.language_model.prepare --corpora DIR --size small --output lm
    python -m benchmarks.language_model.train lm --size small --results small.jsonl
    python -m benchmarks.language_model.summary small.jsonl

A `small` run takes 6 to 20 minutes on one core. The larger sizes in plan.py are meant for a GPU,
and have not been run.

The model has untied embeddings, rotary positions, RMS norm without gains, and squared ReLU. Muon
trains its blocks, and AdamW the embeddings. The rate is level after 20 steps, and falls to 0 over
the last 60%.

A seed fixes the initial weights and the order of the documents. No tokenizer's model reads any text
twice, so one with longer tokens reads more text. Each held-out token is predicted once, in windows
that do not overlap. Student's interval allows for seeds, but not for other text or a larger model.
The presets were tuned with the token counts of the same corpus in view.
"""
