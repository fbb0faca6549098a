#include "base/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <stdio.h>

bool subnet_parse(const char *text, struct subnet *subnet)
{
    char address[INET6_ADDRSTRLEN];
    const char *slash = strchrnul(text, '/');
    if ((size_t)(slash - text) >= sizeof address)
        return false;
    snprintf(address, sizeof address, "%.*s", (int)(slash - text), text);
    bool ipv6 = strchr(address, ':') != NULL;
    *subnet = (struct subnet){.family = ipv6 ? AF_INET6 : AF_INET, .prefix = ipv6 ? 128 : 32};
    return inet_pton(subnet->family, address, subnet->bytes) == 1 &&
           (!*slash || text_to_number(slash + 1, 0, subnet->prefix, &subnet->prefix));
}

bool subnet_contains(const struct subnet *subnet, const char *address)
{
    struct subnet one;
    if (!subnet_parse(address, &one) || one.family != subnet->family)
        return false;
    size_t whole = subnet->prefix / 8;
    unsigned spare = subnet->prefix % 8;
    return memcmp(one.bytes, subnet->bytes, whole) == 0 &&
           (spare == 0 || (one.bytes[whole] ^ subnet->bytes[whole]) >> (8 - spare) == 0);
}

bool address_is_ipv6(const char *text)
{
    struct in6_addr ignored;
    return inet_pton(AF_INET6, text, &ignored) == 1;
}

char *subnet_around(const char *address, uint32_t prefix)
{
    struct subnet subnet;
    if (!subnet_parse(address, &subnet))
        return NULL;
    for (uint32_t bit = prefix; bit < subnet.prefix; bit++)
        subnet.bytes[bit / 8] &= (uint8_t)~(0x80U >> (bit % 8));
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(subnet.family, subnet.bytes, text, sizeof text);
    return str_format("%s/%u", text, prefix);
}

char *address_split_endpoint(char *text, const char **port)
{
    char *close = *text == '[' ? strchr(text, ']') : NULL;
    if (close && (!close[1] || close[1] == ':')) {
        if (close[1])
            *port = close + 2;
        *close = '\0';
        return text + 1;
    }
    char *colon = strchr(text, ':');
    if (colon && !strchr(colon + 1, ':')) {
        *colon = '\0';
        *port = colon + 1;
    }
    return text;
}
