/* Authenticates and encrypts a link that runs over TCP. Both ends know the run's key:
 *
 *   agent       hello:  a mark and its nonce
 *   controller  answer: its nonce, and proof of the key
 *   agent       claim:  its host's name, and proof of the key over that
 *
 * The proofs and each direction's own key depend on both nonces, so nothing can be replayed.
 * Records follow: a length, then bytes under ChaCha20-Poly1305, numbered by a counter. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/strv.h"

#include <stdint.h>

enum {
    CIPHER_KEY_SIZE = 32,
    CIPHER_NONCE_SIZE = 32,
    CIPHER_PROOF_SIZE = 32,
    CIPHER_NAME_SIZE = 256
};

/* All that an agent needs to join. */
struct ticket {
    uint8_t key[CIPHER_KEY_SIZE];
    uint32_t port;
    struct strv addresses;
};

/* One line, without its end. The caller frees it. */
char *ticket_write(const struct ticket *ticket);
bool ticket_read(const char *line, struct ticket *ticket);

struct cipher_hello {
    char mark[8];
    uint8_t nonce[CIPHER_NONCE_SIZE];
};

struct cipher_answer {
    uint8_t nonce[CIPHER_NONCE_SIZE];
    uint8_t proof[CIPHER_PROOF_SIZE];
};

struct cipher_claim {
    char name[CIPHER_NAME_SIZE];
    uint8_t proof[CIPHER_PROOF_SIZE];
};

/* The handshake. The caller fills in the parts that it receives, and the functions below fill in
 * the parts to send. */
struct greeting {
    struct cipher_hello hello;
    struct cipher_answer answer;
    struct cipher_claim claim;
};

struct cipher;

void cipher_make_hello(struct greeting *greeting);
/* Returns false if the hello lacks rankrun's mark. */
bool cipher_make_answer(struct greeting *greeting, const uint8_t *key);
/* These two return NULL if the other side has not proved that it knows the key. */
struct cipher *cipher_make_claim(struct greeting *greeting, const uint8_t *key, const char *name);
struct cipher *cipher_accept_claim(const struct greeting *greeting, const uint8_t *key);
void cipher_destroy(struct cipher *cipher);

void cipher_wrap(struct cipher *cipher, const char *bytes, size_t length, struct buffer *out);
/* Appends the contents of the records that these bytes complete. */
int cipher_unwrap(struct cipher *cipher, const char *bytes, size_t length, struct buffer *out,
                  struct error *err);
