// Prints what llama.cpp makes of standard input under the vocabulary of a GGUF file:
// a line of its ids, a line of the ids that end generation, and then the decoded text.
#include <llama.h>
#include <stdio.h>

int main(int argc, char **argv) {
    struct llama_model_params params = llama_model_default_params();
    params.vocab_only = true;
    struct llama_model *model = argc == 2 ? llama_model_load_from_file(argv[1], params) : NULL;
    if (!model) return 1;
    const struct llama_vocab *vocab = llama_model_get_vocab(model);

    enum { ROOM = 1 << 24 };
    static char text[ROOM];
    static llama_token ids[ROOM];
    int length = fread(text, 1, ROOM, stdin);
    int count = llama_tokenize(vocab, text, length, ids, ROOM, true, true);
    for (int at = 0; at < count; at++) printf("%d ", ids[at]);
    puts("");
    for (llama_token id = 0; id < llama_vocab_n_tokens(vocab); id++)
        if (llama_vocab_is_eog(vocab, id)) printf("%d ", id);
    puts("");
    fwrite(text, 1, llama_detokenize(vocab, ids, count, text, ROOM, true, true), stdout);
}
