/* Two TCP endpoints that open, exchange data and close over in-memory queues.
 * Checks the states visited in an orderly close, a simultaneous close and a refusal. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum state {
    CLOSED, LISTEN, SYN_SENT, SYN_RECEIVED, ESTABLISHED, FIN_WAIT_1,
    FIN_WAIT_2, CLOSING, TIME_WAIT, CLOSE_WAIT, LAST_ACK
};
enum { SYN = 1, ACK = 2, FIN = 4, RST = 8 };

struct segment {
    uint32_t seq, ack;
    uint16_t length;
    uint8_t flags;
};

struct endpoint {
    enum state state;
    uint32_t send_next, receive_next, delivered;
    struct endpoint *peer;
    struct segment inbox[8];
    unsigned head, tail, steps;
    char history[16];
};

static void enter(struct endpoint *e, enum state s)
{
    e->state = s;
    e->history[e->steps++] = "CLSRE12GTWA"[s];
}

static void transmit(struct endpoint *e, uint8_t flags, uint16_t length)
{
    struct segment s = {e->send_next, e->receive_next, length, flags};
    e->peer->inbox[e->peer->tail++ % 8] = s;
    e->send_next += length + ((flags & (SYN | FIN)) != 0);
}

void tcp_close(struct endpoint *e)
{
    if (e->state == ESTABLISHED || e->state == CLOSE_WAIT) {
        transmit(e, FIN | ACK, 0);
        enter(e, e->state == ESTABLISHED ? FIN_WAIT_1 : LAST_ACK);
    } else if (e->state == LISTEN || e->state == SYN_SENT) {
        enter(e, CLOSED);
    }
}

void tcp_input(struct endpoint *e, struct segment s)
{
    int all_acked = (s.flags & ACK) && s.ack == e->send_next;

    if (s.flags & RST) {
        if (e->state > LISTEN)
            enter(e, CLOSED);
        return;
    }
    if (e->state > SYN_SENT && s.seq != e->receive_next) {
        transmit(e, ACK, 0);
        return;
    }
    switch (e->state) {
    case CLOSED:
        transmit(e, RST, 0);
        return;
    case LISTEN:
    case SYN_SENT:
        if (s.flags & SYN) {
            e->receive_next = s.seq + 1;
            transmit(e, e->state == LISTEN ? SYN | ACK : ACK, 0);
            enter(e, all_acked ? ESTABLISHED : SYN_RECEIVED);
        }
        return;
    case SYN_RECEIVED:
        if (all_acked)
            enter(e, ESTABLISHED);
        break;
    case FIN_WAIT_1:
        if (all_acked)
            enter(e, FIN_WAIT_2);
        break;
    case CLOSING:
    case LAST_ACK:
        if (all_acked)
            enter(e, e->state == CLOSING ? TIME_WAIT : CLOSED);
        return;
    default:
        break;
    }
    e->delivered += s.length;
    e->receive_next += s.length;
    if (s.flags & FIN) {
        e->receive_next++;
        if (e->state == ESTABLISHED)
            enter(e, CLOSE_WAIT);
        else
            enter(e, e->state == FIN_WAIT_1 ? CLOSING : TIME_WAIT);
    }
    if (s.length || (s.flags & FIN))
        transmit(e, ACK, 0);
}

static void settle(struct endpoint *e)
{
    for (; e->head != e->tail || e->peer->head != e->peer->tail; e = e->peer)
        if (e->head != e->tail)
            tcp_input(e, e->inbox[e->head++ % 8]);
}

static int scenario(const char *script, const char *client_path, const char *server_path,
                    uint32_t bytes)
{
    struct endpoint client = {.send_next = 0xfffffe00u}, server = {.send_next = 9000};
    client.peer = &server;
    server.peer = &client;
    for (; *script; script++) {
        switch (*script) {
        case 'l': enter(&server, LISTEN); break;
        case 'o': transmit(&client, SYN, 0); enter(&client, SYN_SENT); break;
        case 'd': transmit(&client, ACK, 536); break;
        case 'c': tcp_close(&client); break;
        case 's': tcp_close(&server); break;
        default: settle(&server); break;
        }
    }
    return !strcmp(client.history, client_path) && !strcmp(server.history, server_path) &&
           server.delivered == bytes;
}

int main(void)
{
    int passed = scenario("lo.ddd.c.s.", "SE12T", "LREWAC", 1608);
    passed += scenario("lo.d.cs.", "SE1GT", "LRE1GT", 536);
    passed += scenario("lso.", "SC", "LC", 0);
    printf("tcp: %d of 3 scenarios\n", passed);
    return passed != 3;
}
