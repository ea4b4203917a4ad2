// Hangs of a Go program that uses C, in which Go's own check for deadlocks is off.
// Usage: go_and_c mixed|across-calls|asleep|timer|signal. It reports ids as go_waits.go does.
package main

/*
#include <pthread.h>

static pthread_mutex_t pair[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void take(int which) { pthread_mutex_lock(&pair[which]); }
static void drop(int which) { pthread_mutex_unlock(&pair[which]); }
static void *address(int which) { return &pair[which]; }
*/
import "C"

import (
	"bytes"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"time"
	"unsafe"
)

func say(line string) { os.Stdout.WriteString(line + "\n") }

func report(name string, address unsafe.Pointer) {
	say("lock " + name + " " + strconv.FormatUint(uint64(uintptr(address)), 16))
}

func introduce(role string) {
	buffer := make([]byte, 64)
	say("thread " + role + " " + string(bytes.Fields(buffer[:runtime.Stack(buffer, false)])[1]))
}

var arrivals sync.WaitGroup

//go:noinline
func meet(role string) {
	introduce(role)
	arrivals.Done()
	arrivals.Wait()
}

//go:noinline
func cThenGo(lock *sync.Mutex) {
	C.take(0)
	meet("c-first")
	lock.Lock()
	lock.Unlock()
	C.drop(0)
}

//go:noinline
func goThenC(lock *sync.Mutex) {
	lock.Lock()
	defer lock.Unlock()
	meet("go-first")
	C.take(0)
	C.drop(0)
}

//go:noinline
func cross(first, second C.int) {
	C.take(first)
	meet("crosser")
	C.take(second)
	C.drop(second)
	C.drop(first)
}

// It never sends, since nobody takes its result.
func work(results chan int, group *sync.WaitGroup) {
	defer group.Done()
	introduce("worker")
	arrivals.Done()
	results <- 1
}

func main() {
	introduce("main")
	report("native", C.address(0))
	arrivals.Add(2)
	switch os.Args[1] {
	case "mixed":
		lock := new(sync.Mutex)
		report("go", unsafe.Pointer(lock))
		go cThenGo(lock)
		go goThenC(lock)
	case "across-calls":
		go cross(0, 1)
		go cross(1, 0)
	default:
		results, group := make(chan int), new(sync.WaitGroup)
		group.Add(2)
		go work(results, group)
		go work(results, group)
		if os.Args[1] == "timer" {
			time.AfterFunc(time.Hour, func() { <-results; <-results })
		} else if os.Args[1] == "signal" {
			signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		}
		arrivals.Wait()
		say("ready")
		group.Wait()
	}
	arrivals.Wait()
	say("ready")
	time.Sleep(time.Hour)
}
