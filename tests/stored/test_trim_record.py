from hf_compress_bpe.adapting.summary import summarize_model
from hf_compress_bpe.hub.card import public_record, render_card
from tests.stored.write_data import DATA


def test_the_record_of_a_trimmed_model_gives_a_summary_and_a_card():
    path = DATA / "trim-record-1.json"
    record = public_record(path.read_bytes(), path)
    card = render_card("me/stored", record["vocab_size"], record, with_model=True)
    for text in (summarize_model(record), card):
        assert f"{record['model']['held_out']['mean_cosine']:.4f}" in text
