/* The board's end of ontick's serial protocol; docs/serial.md is the specification.
 *
 * C99, with no heap and no library beyond <string.h>. Give every received byte to ontick_receive,
 * and call ontick_poll on every pass of the main loop: it is the watchdog.
 */
#ifndef ONTICK_LINK_H
#define ONTICK_LINK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef ONTICK_MAX_VALUES
#define ONTICK_MAX_VALUES 32 /* readings, and actions; at most 255 */
#endif

/* The most bytes that one call of `send` passes: a frame in which every byte is escaped. */
#define ONTICK_MAX_REPLY_BYTES (2 + 2 * (8 + 4 * ONTICK_MAX_VALUES))

enum { ONTICK_COAST, ONTICK_BRAKE, ONTICK_HOLD, ONTICK_DAMP };

typedef struct {
    uint8_t readings, actions;
    /* Fills in the readings. Returns 0, or a code of your own for a hardware error, which stops the motors. */
    uint8_t (*read)(float *readings);
    void (*drive)(const float *actions);
    void (*stop)(uint8_t how);
    /* Must not wait for the host, which would delay the watchdog. `bytes` is valid only during the call. */
    void (*send)(const uint8_t *bytes, uint16_t count);
} ontick_board;

typedef struct {
    const ontick_board *board;
    uint32_t last_drive_ms, watchdog_ms;
    uint16_t sequence, length;
    uint8_t state, error, how, escaped;
    uint8_t frame[8 + 4 * ONTICK_MAX_VALUES];
} ontick_link;

/* Lets the motors coast. Returns 0 if the board has more than ONTICK_MAX_VALUES readings or actions. */
int ontick_begin(ontick_link *link, const ontick_board *board);
void ontick_receive(ontick_link *link, uint8_t byte, uint32_t now_ms);
void ontick_poll(ontick_link *link, uint32_t now_ms);

#ifdef __cplusplus
}
#endif
#endif
