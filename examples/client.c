/* A robot in C: a simulated cart that holds one session with a controller. See docs/wire.md.
 *
 *     gcc client.c -o client -lzmq && ./client ENDPOINT
 *
 * It keeps the core of the guard: it starts disarmed, takes only fresh actions, and stops without them.
 * It has no ramp, and accepts neither injected delay nor another clock. It needs a little-endian machine.
 */
#define _GNU_SOURCE
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <zmq.h>

enum { VERSION = 1, VOID = 1 };
enum { HELLO = 1, WELCOME, BYE, REQUEST, OBSERVATION, ACTION, ARM, STOP, ACK };
enum { DISARMED = 0, RUNNING = 3, FAULTED = 4 };
enum { ACTION_LATE = 4, ACTION_NOT_FINITE = 5, PEER_LOST = 6 };
static const int64_t MS = 1000000;

typedef struct {
    uint8_t version, kind;
    uint16_t flags;
    uint32_t episode;
    uint64_t session, sequence;
    int64_t time_ns, delay_ns;
    char payload[4096];
} Message;
enum { HEADER = 40 };

/* The payload of an OBSERVATION. Without feedback it ends after `speed`. */
typedef struct __attribute__((packed)) {
    float speed;
    int64_t read_duration_ns, applied_sequence;
    float applied_force;
} Observation;

static const char CHANNELS[] =
    "{\"name\": \"c-cart\", \"observations\": [{\"name\": \"speed\", \"unit\": \"m/s\"}],"
    " \"actions\": [{\"name\": \"force\", \"unit\": \"N\", \"low\": -4, \"high\": 4}], \"feedback\": true}";
static const char DONE[] = "{\"refused\": \"\"}", EXPIRED[] = "{\"refused\": \"the arm has expired\"}";
static const char REJECTED[] = "{\"refused\": \"c-cart needs the controller's clock, and no delay\"}";

static void *dealer;
static uint64_t session;
static uint32_t episode;
static int state = DISARMED, fault;
static float speed, force;
/* The newest observation, which is the only one that an action may answer; and the first since the last stop. */
static uint64_t sequence, first_sequence_since_stop;
static int64_t read_ns, last_action_ns, latency_ns;
static int is_answered = 1, sends_feedback;
static int64_t applied_sequence = -1;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void send_message(int kind, const void *payload, size_t size, int64_t time_ns) {
    uint16_t flags = state | fault << 8;
    Message message = {VERSION, kind, flags, episode, session, sequence, time_ns, latency_ns, {0}};
    memcpy(message.payload, payload, size);
    zmq_send(dealer, &message, HEADER + size, ZMQ_DONTWAIT);
}

/* Waits for up to a millisecond. Returns the payload's size, or a negative number if nothing came. */
static int receive_message(Message *message) {
    int size = zmq_recv(dealer, message, sizeof *message - 1, 0);
    if (size < HEADER || size >= (int)sizeof *message || message->session != session) return -1;
    message->payload[size - HEADER] = 0;
    return message->version == VERSION || message->kind == BYE ? size - HEADER : -1;
}

static void stop_motor(int cause) {
    force = 0;
    applied_sequence = -1;
    first_sequence_since_stop = sequence + 1;
    if (state == RUNNING) state = cause ? FAULTED : DISARMED;
    if (state == FAULTED && cause) fault = cause;
}

static void send_observation(uint64_t tick) {
    int64_t now = now_ns();
    if (read_ns) speed += (force - 0.5f * speed) * (now - read_ns) / 1e9f;
    sequence = tick;
    read_ns = now;
    is_answered = 0;
    Observation observation = {speed, now_ns() - now, applied_sequence, force};
    send_message(OBSERVATION, &observation, sends_feedback ? sizeof observation : sizeof speed, now);
}

static void apply_action(const Message *message, int64_t max_age_ns) {
    float requested;
    int is_fresh = !is_answered && message->sequence == sequence && now_ns() - read_ns <= max_age_ns;
    if (state != RUNNING || message->episode != episode || message->flags & VOID || !is_fresh) return;
    memcpy(&requested, message->payload, sizeof requested);
    is_answered = 1;
    applied_sequence = sequence;
    last_action_ns = now_ns();
    latency_ns = last_action_ns - read_ns;
    if (isfinite(requested)) force = requested > 4 ? 4 : requested < -4 ? -4 : requested;
    else stop_motor(ACTION_NOT_FINITE);
}

static void handle_arm(const Message *message, int64_t period_ns) {
    int64_t age_ns = (int64_t)(sequence - message->sequence) * period_ns + now_ns() - read_ns;
    int is_fresh = message->sequence >= first_sequence_since_stop && message->sequence <= sequence
        && age_ns <= 1000 * MS;
    if (is_fresh && state != RUNNING) {
        state = RUNNING;
        episode++;
        last_action_ns = now_ns();
    }
    send_message(ACK, is_fresh ? DONE : EXPIRED, strlen(is_fresh ? DONE : EXPIRED), message->time_ns);
}

/* A real client would use a JSON library. */
static double parse_number(const char *json, const char *quoted_key) {
    const char *key = strstr(json, quoted_key);
    return key ? atof(strchr(key, ':') + 1) : 0;
}

int main(int argc, char **argv) {
    void *context = zmq_ctx_new();
    int enabled = 1, receive_timeout_ms = 1, linger_ms = 200;
    Message message = {0};
    dealer = zmq_socket(context, ZMQ_DEALER);
    zmq_setsockopt(dealer, ZMQ_IMMEDIATE, &enabled, sizeof enabled); /* queue nothing while disconnected */
    zmq_setsockopt(dealer, ZMQ_RCVTIMEO, &receive_timeout_ms, sizeof receive_timeout_ms);
    zmq_setsockopt(dealer, ZMQ_LINGER, &linger_ms, sizeof linger_ms);
    if (argc != 2 || zmq_connect(dealer, argv[1]) || getrandom(&session, sizeof session, 0) < 0) {
        fputs("usage: client ENDPOINT\n", stderr);
        return 2;
    }

    int64_t next_hello_ns = 0;
    while (receive_message(&message) < 0 || (message.kind != WELCOME && message.kind != BYE)) {
        if (now_ns() < next_hello_ns) continue;
        send_message(HELLO, CHANNELS, strlen(CHANNELS), 0);
        next_hello_ns = now_ns() + 250 * MS;
    }
    int accepted = message.kind == WELCOME && strstr(message.payload, "\"controller\"")
        && !parse_number(message.payload, "\"delay_s\"");
    if (!accepted) fprintf(stderr, "no session: %s\n", message.payload);
    sends_feedback = strstr(message.payload, "\"feedback\":true") != NULL;

    int64_t period_ns = accepted ? 1e9 / parse_number(message.payload, "\"rate_hz\"") : 0;
    int64_t last_message_ns = now_ns();
    int64_t max_age_ns = 2 * period_ns > 20 * MS ? 2 * period_ns : 20 * MS;
    int64_t timeout_ns = 3 * period_ns > 100 * MS ? 3 * period_ns : 100 * MS;
    while (accepted && now_ns() - last_message_ns < timeout_ns + 1000 * MS) {
        int size = receive_message(&message);
        if (state == RUNNING && now_ns() - last_action_ns > timeout_ns)
            stop_motor(now_ns() - last_message_ns > timeout_ns / 2 ? PEER_LOST : ACTION_LATE);
        if (size < 0) continue;
        last_message_ns = now_ns();
        if (message.kind == BYE) break;
        if (message.kind == REQUEST && (message.sequence > sequence || !read_ns))
            send_observation(message.sequence);
        if (message.kind == ACTION && size >= 4) apply_action(&message, max_age_ns);
        if (message.kind == ARM) handle_arm(&message, period_ns);
        if (message.kind == STOP) {
            stop_motor(message.flags >> 8);
            send_message(ACK, DONE, strlen(DONE), message.time_ns);
        }
    }
    stop_motor(PEER_LOST);
    send_message(BYE, accepted ? DONE : REJECTED, strlen(accepted ? DONE : REJECTED), 0);
    zmq_close(dealer);
    zmq_ctx_term(context);
    return accepted ? 0 : 2;
}
