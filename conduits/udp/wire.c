#include "wire.h"

static bool messages_fit(const struct pl_udp_header *header)
{
    size_t end = PL_UDP_EMPTY;
    do {
        size_t at = pl_udp_next_message(end);
        if (at >= header->used)
            return false;
        size_t size = pl_udp_message_size((const char *)header + at);
        if (size == 0)
            return false;
        end = at + size;
    } while (end < header->used);
    return end == header->used;
}

static bool ranges_ascend(const struct pl_udp_header *header)
{
    size_t count, end = 0;
    const struct pl_udp_range *ranges = pl_udp_ranges(header, &count);
    if (count > PL_UDP_MAX_RANGES || header->used != PL_UDP_BODY + count * sizeof *ranges)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].start <= end || ranges[i].end <= ranges[i].start)
            return false;
        end = ranges[i].end;
    }
    return end <= PL_UDP_MAX_CREDIT;
}

enum pl_udp_verdict pl_udp_check(const void *datagram, size_t size, uint64_t key, pl_rank ranks,
                                 size_t packet_size)
{
    const struct pl_udp_header *header = datagram;
    if (size < sizeof *header)
        return size == PL_UDP_WAKE_UP_SIZE && memcmp(datagram, &key, sizeof key) == 0
                   ? PL_UDP_WAKE_UP
                   : PL_UDP_FOREIGN;
    if (header->key != key)
        return PL_UDP_FOREIGN;
    if (header->size > PL_MIN(size, packet_size) || header->size % PL_FRAME_ALIGN != 0 ||
        header->used > header->size || header->used < PL_UDP_BODY || header->source >= ranks ||
        header->credit > PL_UDP_MAX_CREDIT || header->flags > PL_UDP_ALL_FLAGS)
        return PL_UDP_MALFORMED;
    bool valid = header->flags & PL_UDP_DATA ? messages_fit(header) : ranges_ascend(header);
    return valid ? PL_UDP_VALID : PL_UDP_MALFORMED;
}
