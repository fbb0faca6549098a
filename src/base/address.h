/* Numeric IPv4 and IPv6 addresses and subnets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct subnet {
    int family;
    uint8_t bytes[16];
    uint32_t prefix;
};

/* Reads ADDRESS/PREFIX, or an address alone as a subnet of one. */
bool subnet_parse(const char *text, struct subnet *subnet);
bool subnet_contains(const struct subnet *subnet, const char *address);
bool address_is_ipv6(const char *text);
/* The subnet that holds the address, as 10.0.0.0/24, or NULL. The caller frees it. */
char *subnet_around(const char *address, uint32_t prefix);
/* Cuts HOST:PORT or [ADDRESS]:PORT in two. Leaves *port as it is if there is none. */
char *address_split_endpoint(char *text, const char **port);
