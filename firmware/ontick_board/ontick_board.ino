// A rotary pendulum: one DC motor on an H-bridge with two PWM inputs, and two quadrature encoders.
// Its readings and action are those of examples/furuta/robot.yaml. The pins are an Arduino Uno's.
// The encoders count from the last reset: keep the arm centered and the pole hanging still from power-on
// until the host has first opened the port.
#include <Arduino.h>
#include <string.h>

#include "ontick_link.h"

const uint8_t FORWARD_PIN = 9, BACKWARD_PIN = 10;
const uint32_t VELOCITY_WINDOW_US = 4000;
const uint8_t MAX_BYTES_PER_LOOP = 64;  // bounds the time between two watchdog checks

struct Encoder {
    uint8_t pin_a, pin_b;  // pin_a needs an interrupt
    volatile int32_t count;
    int32_t previous_count;
    float counts_per_s;

    void count_edge() { count += digitalRead(pin_a) == digitalRead(pin_b) ? 1 : -1; }

    int32_t get_count() {
        noInterrupts();
        int32_t value = count;
        interrupts();
        return value;
    }

    void measure_velocity(uint32_t elapsed_us) {
        int32_t value = get_count();
        counts_per_s = (value - previous_count) * 1e6f / elapsed_us;
        previous_count = value;
    }
};

Encoder arm = {2, 4, 0, 0, 0}, pole = {3, 5, 0, 0, 0};

uint8_t read_sensors(float *readings) {  // in counts; the host's config scales them
    readings[0] = arm.get_count();
    readings[1] = arm.counts_per_s;
    readings[2] = pole.get_count();
    readings[3] = pole.counts_per_s;
    return 0;
}

void drive_motor(const float *actions) {
    // Between pulses the bridge brakes, which makes the velocity proportional to the duty.
    int duty = constrain(actions[0], -1, 1) * 255;
    analogWrite(FORWARD_PIN, 255 + min(duty, 0));
    analogWrite(BACKWARD_PIN, 255 - max(duty, 0));
}

void stop_motor(uint8_t how) {  // this bridge can only coast or brake
    // Not digitalWrite: on an Uno R4, it has no effect on a pin that is running PWM.
    int duty = how == ONTICK_COAST ? 0 : 255;
    analogWrite(FORWARD_PIN, duty);
    analogWrite(BACKWARD_PIN, duty);
}

// A reply may be longer than Serial's buffer (63 bytes on AVR), and waiting would delay the watchdog.
uint8_t reply[ONTICK_MAX_REPLY_BYTES];
uint16_t reply_size, sent_count;

void queue_reply(const uint8_t *bytes, uint16_t count) {  // the host discards a reply that this truncates
    memcpy(reply, bytes, count);
    reply_size = count;
    sent_count = 0;
}

void transmit_reply() {
    // Some cores, such as the Uno R4 WiFi's, always report no space. Their UART takes a byte in 10 us.
    static bool reports_space;
    int remaining = reply_size - sent_count;
    if (remaining == 0) return;
    int space = Serial.availableForWrite();
    reports_space |= space > 0;
    int count = reports_space ? min(space, remaining) : 1;
    if (count > 0) Serial.write(reply + sent_count, count);
    sent_count += count;
}

const ontick_board board = {4, 1, read_sensors, drive_motor, stop_motor, queue_reply};
ontick_link host;

void setup() {
    pinMode(FORWARD_PIN, OUTPUT);
    pinMode(BACKWARD_PIN, OUTPUT);
    while (!ontick_begin(&host, &board)) continue;
    attachInterrupt(digitalPinToInterrupt(arm.pin_a), [] { arm.count_edge(); }, CHANGE);
    attachInterrupt(digitalPinToInterrupt(pole.pin_a), [] { pole.count_edge(); }, CHANGE);
    Serial.begin(1000000);
}

void loop() {
    static uint32_t measured_us;
    uint32_t elapsed_us = micros() - measured_us;
    if (elapsed_us >= VELOCITY_WINDOW_US) {
        measured_us += elapsed_us;
        arm.measure_velocity(elapsed_us);
        pole.measure_velocity(elapsed_us);
    }
    uint32_t now_ms = millis();
    for (uint8_t count = 0; count < MAX_BYTES_PER_LOOP && Serial.available(); count++) {
        ontick_receive(&host, Serial.read(), now_ms);
    }
    ontick_poll(&host, now_ms);
    transmit_reply();
}
