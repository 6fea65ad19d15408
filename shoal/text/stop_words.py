"""English stop words, and cue words that identify greetings, headers, quotations and signatures."""

import functools

import numpy as np

from shoal.text.keys import KeyTable, hash_words

# Role flags. A word can have several roles.
(
    STOP_WORD,
    GREETING,
    FAREWELL,
    COURTESY,
    HEADER_NAME,
    FROM_WORD,
    SENT_WORD,
    WROTE_WORD,
    FORWARD_WORD,
    MESSAGE_WORD,
) = (1 << bit for bit in range(10))
LEGAL, PLEASANTRY, FIELD_LABEL = (1 << bit for bit in range(10, 13))

# Words are in tokenised form: "don't" is "dont", and "we'll" is "we" and "ll".
_WORDS_BY_ROLE = {
    STOP_WORD: """
        a an the this that these those some any each every either neither both all another other others such
        i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself
        she her hers herself it its itself they them their theirs themselves
        someone somebody something anyone anybody anything everyone everybody everything
        who whom whose which what whatever whoever whichever when whenever where wherever why how
        am is are was were be been being have has had having do does did doing
        can could may might must shall should will would ought
        cannot cant couldnt shouldnt wont wouldnt isnt arent wasnt werent hasnt havent hadnt dont doesnt didnt
        aint im ive ll re ve b d e f g h j k l m n o p q s t u v w y z
        and or but nor so yet if then else than as because since while whilst although though unless whether
        of in on at by for from to with within without into onto upon about above below over under between
        among amongst through throughout during before after until till against across along around toward
        towards via per off out up down no not there here thus hence therefore however moreover furthermore
        also too very just only even ever quite rather really much many more most less own same again
        already perhaps maybe etc eg ie vs mr mrs ms said says
        hi hello hey dear please pls thanks thank regards sincerely fw fwd rt
    """,
    GREETING: "hi hello hey dear greetings",
    FAREWELL: "thanks thank thx regards sincerely cheers best wishes faithfully truly yours respectfully",
    COURTESY: "kind kindest warm warmest many with you very so much in advance all the and again a lot",
    HEADER_NAME: "from to cc bcc sent date",
    FROM_WORD: "from",
    SENT_WORD: "sent",
    WROTE_WORD: "wrote writes",
    FORWARD_WORD: "original forwarded",
    MESSAGE_WORD: "message",
    PLEASANTRY: """
        good morning afternoon evening day week weekend great nice lovely hope well finds sorry apologies
        bother trouble appreciate appreciated advance look looking forward hearing hear soon let know sir
        madam team
    """,
    FIELD_LABEL: """
        my our is no number id order ref reference case ticket customer invoice tel telephone phone mobile fax
        email mail web
    """,
    LEGAL: """
        confidential privileged intended recipient recipients addressee addressed solely notify sender
        disclosure dissemination copying prohibited unauthorised unauthorized attachments liability
        unsubscribe reserved copyright disclaimer
    """,
}


@functools.cache
def _build_role_table() -> tuple[KeyTable, np.ndarray]:
    """Return the table of all listed words and their role flags, with a final 0 for the index -1."""
    roles: dict[str, int] = {}
    for role, words in _WORDS_BY_ROLE.items():
        for word in words.split():
            roles[word] = roles.get(word, 0) | role
    return KeyTable(hash_words(roles)), np.array([*roles.values(), 0], np.int16)


def get_word_roles(keys: np.ndarray) -> np.ndarray:
    """Return the role flags, such as `STOP_WORD`, of the words with `keys` (uint64), as int16 [keys]."""
    table, roles = _build_role_table()
    return roles[table.find_indices(keys)]
