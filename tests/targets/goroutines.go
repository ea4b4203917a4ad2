// Goroutines that share a C mutex, and keep to no thread.
// Usage: goroutines turns HOLD, such as 2s; or goroutines cycle, which deadlocks two C threads.
package main

/*
#cgo CFLAGS: -D_GNU_SOURCE
#include "target.h"

static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pair[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both;

static void enter(void) { pthread_mutex_lock(&shared); }
static void leave(void) { pthread_mutex_unlock(&shared); }

static void begin(void)
{
	target_init();
	report_lock("shared", &shared);
}

FRAME static void cross(void *reversed)
{
	pthread_mutex_lock(&pair[reversed != NULL]);
	pthread_barrier_wait(&both);
	pthread_mutex_lock(&pair[reversed == NULL]);
	pthread_mutex_unlock(&pair[0]);
	pthread_mutex_unlock(&pair[1]);
}

static void start_cycle(void)
{
	MUST(pthread_barrier_init(&both, NULL, 2));
	spawn("member", cross, NULL);
	spawn("member", cross, &both);
}
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

var turns int64

// Its successor starts on the thread that it leaves as it sleeps, which the mutex names as owner.
func takeTurn(hold time.Duration, first bool) {
	C.enter()
	go func() {
		if first {
			fmt.Println("ready")
		}
		takeTurn(hold, false)
	}()
	time.Sleep(hold)
	atomic.AddInt64(&turns, 1)
	C.leave()
}

func main() {
	runtime.GOMAXPROCS(1)
	C.begin()
	if os.Args[1] == "cycle" {
		C.start_cycle()
		fmt.Println("ready")
	} else {
		hold, err := time.ParseDuration(os.Args[2])
		if err != nil {
			panic(err)
		}
		go takeTurn(hold, true)
	}
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		fmt.Printf("counters turns=%d\n", atomic.LoadInt64(&turns))
	}
}
