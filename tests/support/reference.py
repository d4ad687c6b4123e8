"""The slow, obvious version of training: recount everything at every step."""

import json
import math
import re
import struct
from collections import Counter
from itertools import accumulate, pairwise


def merged(word, pair):
    result, at = [], 0
    while at < len(word):
        if tuple(word[at : at + 2]) == pair:
            result.append(pair[0] + pair[1])
            at += 2
        else:
            result.append(word[at])
            at += 1
    return tuple(result)


def encoded(word, merges):
    for pair in merges:
        word = merged(word, pair)
    return tuple(word)


def pieces_of(texts, pre_tokenizer):
    return [piece for text in texts for piece, _ in pre_tokenizer.pre_tokenize_str(text)]


def corpus_bits(token_counts):
    total = sum(token_counts.values())
    return total * math.log2(total) - math.fsum(
        n * math.log2(n) for n in token_counts.values() if n
    )


def code_length_score(pair, count, token_counts, token_cost):
    left, right = pair
    if left == right:
        count = min(count, token_counts[left] // 2)
    after = Counter(token_counts)
    after[left] -= count
    after[right] -= count
    after[pair] = count
    bits = corpus_bits(token_counts) - corpus_bits(after) + token_cost * count
    return max(math.floor(bits * 1024 + 0.5), 0) / 1024


def allowed_pairs(words, tokens, max_length=None, min_count=0):
    """Counts of the pairs that may merge, smallest ids first."""
    counts = Counter()
    for word, times in words.items():
        for pair in pairwise(word):
            counts[pair] += times
    ids = {token: index for index, token in enumerate(tokens)}
    return {
        pair: counts[pair]
        for pair in sorted(counts, key=lambda pair: (ids[pair[0]], ids[pair[1]]))
        if counts[pair] >= min_count
        and len("".join(pair)) <= (max_length or math.inf)
        and "".join(pair) not in ids
    }


def learn(words, tokens, vocab_size, choose, held=None, min_documents=0, **limits):
    """Grow `tokens` in place and return the merges. `words` maps tuples of tokens to counts.

    `held` maps each word, as it starts, to the set of documents that have it.
    """
    merges = []

    def documents_of(pair):
        return {d for word, own in held.items() if pair in pairwise(word) for d in own}

    while len(tokens) < vocab_size:
        pairs = allowed_pairs(words, tokens, **limits)
        if held:
            pairs = {p: n for p, n in pairs.items() if len(documents_of(p)) >= min_documents}
        if not pairs:
            break
        pair = choose(pairs, words)
        held = held and {merged(word, pair): own for word, own in held.items()}
        merges.append(pair)
        tokens.append("".join(pair))
        words = {merged(word, pair): times for word, times in words.items()}
    return merges


def by_frequency(pairs, words):
    return max(pairs, key=pairs.get)


def by_code_length(token_cost=4.0):
    def choose(pairs, words):
        token_counts = Counter()
        for word, times in words.items():
            for token in word:
                token_counts[token] += times
        return max(pairs, key=lambda p: code_length_score(p, pairs[p], token_counts, token_cost))

    return choose


def by_compressor(size, validation, tokens, candidates, id_format="H"):
    """The paper's loop. `validation` is a list of pieces; `tokens` is the list that grows."""
    validation = list(validation)

    def size_after(pair):
        ids = {token: index for index, token in enumerate([*tokens, "".join(pair)])}
        stream = [ids[token] for piece in validation for token in merged(piece, pair)]
        return size(struct.pack(f"<{len(stream)}{id_format}", *stream))

    def choose(pairs, words):
        best = min(sorted(pairs, key=pairs.get, reverse=True)[:candidates], key=size_after)
        validation[:] = [merged(piece, best) for piece in validation]
        return best

    return choose


def model_of(tokenizer):
    """A tokenizer's vocabulary and merges."""
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def by_tiktokens_rule(word, ranks, whole_words=True):
    if whole_words and word in ranks:
        return [word]
    parts = list(word)
    while joins := [
        (ranks[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ranks
    ]:
        at = min(joins)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def worth_of(words, tokens, fixed, well_used, share, whole_words):
    """Encode all the text without each token in turn. The last token comes first."""

    def uses_under(kept):
        ranks, uses = {token: rank for rank, token in enumerate(kept)}, Counter()
        for word, times in words.items():
            for part in by_tiktokens_rule(word, ranks, whole_words):
                uses[part] += times
        return uses

    uses, worth = uses_under(tokens), {}
    for token in reversed(tokens[fixed:]):
        loss = uses_under([other for other in tokens if other != token]).total() - uses.total()
        worth[token] = loss * (share if uses[token] < well_used else 1)
    return worth


def pruned(words, tokens, fixed, size, well_used, share, whole_words=True):
    """Remove the token that is worth the least, and start again."""
    tokens = list(tokens)
    while len(tokens) > size:
        worth = worth_of(words, tokens, fixed, well_used, share, whole_words)
        tokens.remove(min(worth, key=worth.get))
    return tokens


def pruned_to_merges(words, tokens, fixed, size, last, *valuing):
    """The tokens that merges cannot reach go, and the `last` to go leave all others in reach."""

    def reachable(kept):
        ranks = {token: rank for rank, token in enumerate(kept)}
        return [token for token in kept if by_tiktokens_rule(token, ranks, False) == [token]]

    tokens = pruned(words, tokens, fixed, size + last, *valuing, whole_words=False)
    worth, tokens = worth_of(words, tokens, fixed, *valuing, False), reachable(tokens)
    while len(tokens) > size:
        ranks = {token: rank for rank, token in enumerate(tokens)}
        halves = (by_tiktokens_rule(t, {u: r for u, r in ranks.items() if u != t}) for t in tokens)
        parts = {part for pair in halves for part in pair}
        tokens.remove(min((t for t in worth if t in ranks and t not in parts), key=worth.get))
    return tokens


def secrets_in(block):
    """The start and end of each key and e-mail address."""
    text = block.decode("latin-1")
    character = r"[A-Za-z0-9_+/.:=*()!#$%&?@^~-]"
    for run in re.finditer(character + "{16,}", text):
        prefix = r"(?<![A-Za-z0-9])(sk[-_]|pk_|hf_|gh[posu]_|glpat-|xox|AKIA|AIza)"
        points = [points_for(run[0][: at + 1]) for at in range(len(run[0]))]
        is_random = any(max(accumulate(points[at:])) >= 16 for at in range(len(points)))
        is_varied = len(set(run[0].lower())) >= 8
        if re.search(prefix + ".*[A-Za-z0-9]{12}", run[0]) or (is_random and is_varied):
            rest = len(run[0]) >= 64 and re.match(f"(?s)..??{character}+", text[run.end() :])
            yield run.start(), run.end() + (rest.end() if rest else 0)
    for sign in re.finditer("@|%40", text):
        name = re.search(r"[A-Za-z0-9._%+\\\x80-\xff-]{1,64}\Z", text[: sign.start()])
        domain = re.match(r"[A-Za-z0-9.\x80-\xff-]{1,64}", text[sign.end() :])
        if name and domain:
            is_password = re.search(r"(?s).:\Z", text[: name.start()])
            if is_password or re.search(r".\.[^.0-9-]{2}", domain[0]):
                yield name.start(), sign.end() + domain.end()


def points_for(text):
    """How unlike a word its last character is."""
    endings = {
        "(?i)[etaoinsr]": -1,
        "(?i)[bcdfghlmpu]": 1,
        "(?i)[kvwy]": 2,
        "(?i)[jqxz]": 4,
        "[_+/.:=*()-]": -3,
        "[!#$%&?@^~]": 2,
        "(?i)[bcdfghj-np-tv-xz]{3}": 2,
        "[a-z][A-Z]": 2,
        "(?i)(?:[a-z][0-9]|[0-9][a-z])": 4,
    }
    return sum(points for ending, points in endings.items() if re.search(ending + "$", text[-3:]))
