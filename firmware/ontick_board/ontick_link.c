#include "ontick_link.h"

#include <string.h>

enum { VERSION = 1, REPLY = 0x80, HEADER = 4, CRC = 2 };
enum { HELLO = 1, READ, ENABLE, DRIVE, STOP };
enum { STOPPED, DRIVING, WATCHDOG_TIMEOUT, HARDWARE_ERROR };
enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };

static uint16_t compute_crc(const uint8_t *bytes, uint16_t count) {
    uint16_t crc = 0xFFFF;
    while (count--) {
        crc ^= (uint16_t)((uint16_t)*bytes++ << 8);
        for (uint8_t bit = 0; bit < 8; bit++) crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc;
}

static uint32_t read_uint32(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static void stop_motors(ontick_link *link, uint8_t state) {
    link->state = state;
    link->board->stop(link->how);
}

/* The request's frame becomes the reply: `count` bytes of data follow its state and error. */
static void send_reply(ontick_link *link, uint16_t count) {
    uint8_t encoded[ONTICK_MAX_REPLY_BYTES], *frame = link->frame;
    uint16_t length = (uint16_t)(HEADER + 2 + count), encoded_size = 0, crc;
    frame[0] = VERSION;
    frame[1] |= REPLY;
    frame[HEADER] = link->error ? HARDWARE_ERROR : link->state;
    frame[HEADER + 1] = link->error;
    crc = compute_crc(frame, length);
    frame[length++] = (uint8_t)(crc >> 8);
    frame[length++] = (uint8_t)crc;
    encoded[encoded_size++] = END;
    for (uint16_t index = 0; index < length; index++) {
        uint8_t byte = frame[index];
        if (byte == END || byte == ESCAPE) encoded[encoded_size++] = ESCAPE;
        encoded[encoded_size++] = byte == END ? ESCAPED_END : byte == ESCAPE ? ESCAPED_ESCAPE : byte;
    }
    encoded[encoded_size++] = END;
    link->board->send(encoded, encoded_size);
}

static uint16_t read_sensors(ontick_link *link, uint8_t *data) {
    float values[ONTICK_MAX_VALUES] = {0};
    link->error = link->board->read(values);
    if (link->error && link->state == DRIVING) stop_motors(link, STOPPED);
    for (uint8_t index = 0; index < link->board->readings; index++) {
        uint32_t bits;
        memcpy(&bits, &values[index], 4);
        for (uint8_t shift = 0; shift < 32; shift += 8) *data++ = (uint8_t)(bits >> shift);
    }
    return (uint16_t)(4 * link->board->readings);
}

/* Only this resets the watchdog: a host that still reads, but no longer drives, has failed. */
static void apply_drive(ontick_link *link, uint16_t sequence, const uint8_t *payload, uint32_t now_ms) {
    float values[ONTICK_MAX_VALUES];
    uint16_t sequence_step = (uint16_t)(sequence - link->sequence);
    if (link->state != DRIVING || sequence_step == 0 || sequence_step >= 0x8000) return;
    for (uint8_t index = 0; index < link->board->actions; index++) {
        uint32_t bits = read_uint32(payload + 4 * index);
        if ((bits >> 23 & 0xFF) == 0xFF) return; /* NaN or infinite */
        memcpy(&values[index], &bits, 4);
    }
    link->sequence = sequence;
    link->last_drive_ms = now_ms;
    link->board->drive(values);
}

static void handle_frame(ontick_link *link, uint16_t count, uint32_t now_ms) {
    uint8_t kind = link->frame[1], *payload = link->frame + HEADER, *data = payload + 2;
    uint16_t sequence = (uint16_t)(link->frame[2] | (uint16_t)link->frame[3] << 8), reply_size = 0;
    if (kind == HELLO) { /* answered in any version, so that the host can tell its user */
        data[reply_size++] = link->board->readings;
        data[reply_size++] = link->board->actions;
    } else if (link->frame[0] != VERSION) {
        return;
    } else if (kind == READ && count == 0) {
        reply_size = read_sensors(link, data);
    } else if (kind == ENABLE && count == 5 && payload[4] <= ONTICK_DAMP) {
        link->watchdog_ms = read_uint32(payload);
        link->how = payload[4];
        link->sequence = sequence;
        link->last_drive_ms = now_ms;
        if (!link->error) link->state = DRIVING;
    } else if (kind == DRIVE && count == 4 * link->board->actions) {
        apply_drive(link, sequence, payload, now_ms);
    } else if (kind == STOP && count == 1 && payload[0] <= ONTICK_DAMP) {
        link->how = payload[0];
        stop_motors(link, STOPPED);
    } else {
        return;
    }
    send_reply(link, reply_size);
}

int ontick_begin(ontick_link *link, const ontick_board *board) {
    memset(link, 0, sizeof *link);
    link->board = board;
    stop_motors(link, STOPPED);
    return board->readings <= ONTICK_MAX_VALUES && board->actions <= ONTICK_MAX_VALUES;
}

void ontick_receive(ontick_link *link, uint8_t byte, uint32_t now_ms) {
    if (byte == END) {
        uint16_t length = link->length;
        link->length = link->escaped = 0;
        if (length < HEADER + CRC || length > sizeof link->frame || compute_crc(link->frame, length)) return;
        ontick_poll(link, now_ms); /* a frame that comes too late must find the motors stopped */
        handle_frame(link, (uint16_t)(length - HEADER - CRC), now_ms);
    } else if (byte == ESCAPE) {
        link->escaped = 1;
    } else {
        if (link->escaped) byte = byte == ESCAPED_END ? END : ESCAPE;
        link->escaped = 0;
        if (link->length < sizeof link->frame) link->frame[link->length] = byte;
        if (link->length <= sizeof link->frame) link->length++; /* one past the end marks an overrun */
    }
}

void ontick_poll(ontick_link *link, uint32_t now_ms) {
    if (link->state == DRIVING && now_ms - link->last_drive_ms > link->watchdog_ms) stop_motors(link, WATCHDOG_TIMEOUT);
}
