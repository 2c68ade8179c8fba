// The part of the Arduino API that the sketch uses, for the host. The test controls it through `core`.
#include <stdint.h>

struct CoreState {
    int32_t digital_write_ends_pwm;  // true on AVR. On an Uno R4, only pinMode does.
    int32_t reports_write_space;     // false on an Uno R4 WiFi with core 1.6.0: availableForWrite returns 0
    int32_t write_space;             // free bytes in the transmit buffer
    int32_t blocked_byte_count;      // bytes for which Serial.write would have waited
    int32_t now_ms;
    int32_t input_size, input_index, output_size;
    int32_t pwm_enabled[16], duty[16];
    uint8_t input[1024], output[1024];
};

extern "C" {
CoreState core;
void setup();
void loop();
}

enum { INPUT, OUTPUT, CHANGE };
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define constrain(value, low, high) min(max(value, low), high)

void noInterrupts() {}
void interrupts() {}
int digitalPinToInterrupt(int pin) { return pin; }
void attachInterrupt(int, void (*)(), int) {}
int digitalRead(int) { return 0; }
uint32_t millis() { return core.now_ms; }
uint32_t micros() { return 1000 * millis(); }

void pinMode(int pin, int) {
    if (!core.digital_write_ends_pwm) core.pwm_enabled[pin] = core.duty[pin] = 0;
}

void analogWrite(int pin, int duty) {
    core.pwm_enabled[pin] = 1;
    core.duty[pin] = duty;
}

void digitalWrite(int pin, int level) {
    if (core.digital_write_ends_pwm) core.pwm_enabled[pin] = 0;
    if (!core.pwm_enabled[pin]) core.duty[pin] = level ? 255 : 0;
}

struct {
    void begin(long) {}
    int available() { return core.input_size - core.input_index; }
    int read() { return core.input[core.input_index++]; }
    int availableForWrite() { return core.reports_write_space ? core.write_space : 0; }

    int write(const uint8_t *bytes, int count) {
        core.blocked_byte_count += max(0, count - core.write_space);
        core.write_space = max(0, core.write_space - count);
        for (int index = 0; index < count; index++) core.output[core.output_size++] = bytes[index];
        return count;
    }
} Serial;
