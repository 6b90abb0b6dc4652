// Runs in a pod, and asks the C library as any program there would.
//   lookups show NAME    prints NAME's addresses
//   lookups time NAME    prints the nanoseconds of each of 501 calls of getaddrinfo
//   lookups load NAME    looks NAME up until it is ended
//   lookups await NAME   prints the Unix time, in nanoseconds, at which NAME first resolves
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 501, AWAIT_TRIES = 10000, AWAIT_PAUSE_MICROS = 2000 };

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int resolves(const char *name) {
  struct addrinfo *found;
  if (getaddrinfo(name, NULL, NULL, &found) != 0) return 0;
  freeaddrinfo(found);
  return 1;
}

static int show(const char *name) {
  struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
  if (getaddrinfo(name, NULL, &hints, &found) != 0) return 1;
  for (char text[64]; found; found = found->ai_next) {
    if (getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST)) return 1;
    puts(text);
  }
  return 0;
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  if (strcmp(arguments[1], "show") == 0) return show(arguments[2]);
  while (strcmp(arguments[1], "load") == 0) resolves(arguments[2]);
  if (strcmp(arguments[1], "await") == 0) {
    for (int tries = 0; !resolves(arguments[2]); tries++) {
      if (tries == AWAIT_TRIES) return 1;
      usleep(AWAIT_PAUSE_MICROS);
    }
    printf("%lld\n", now());
    return 0;
  }
  long long samples[SAMPLES];
  for (int index = 0; index < SAMPLES; index++) {
    long long began = now();
    if (!resolves(arguments[2])) return 1;
    samples[index] = now() - began;
  }
  for (int index = 0; index < SAMPLES; index++) printf("%lld\n", samples[index]);
  return 0;
}
