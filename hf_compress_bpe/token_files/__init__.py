"""`encode`: a corpus as the files of token ids that pretraining reads."""
