from pathlib import Path

from hf_compress_bpe.scores.widget import build_app

if __name__ == "__main__":
    build_app(Path(__file__).with_name("language_parity.py")).launch()
