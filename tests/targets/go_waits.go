// Goroutines that wait in every way. It reports a goroutine's id as target.h does a thread's.
// Usage: go_waits hangs|stalls|jam|idle|busy|contended|spinning|undone, or
// go_waits crowd|scattered COUNT.
// The command "stacks FILE" writes Go's own tracebacks there.
package main

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

var turns int64

func say(line string) { os.Stdout.WriteString(line + "\n") }

func report(name string, address unsafe.Pointer) {
	say("lock " + name + " " + strconv.FormatUint(uint64(uintptr(address)), 16))
}

func newLock[T any](name string) *T {
	lock := new(T)
	report(name, unsafe.Pointer(lock))
	return lock
}

func newChannel(name string, capacity int) chan int {
	channel := make(chan int, capacity)
	report(name, *(*unsafe.Pointer)(unsafe.Pointer(&channel)))
	return channel
}

func tracebacks(all bool) []byte {
	for size := 1 << 16; ; size *= 8 {
		buffer := make([]byte, size)
		if length := runtime.Stack(buffer, all); length < size {
			return buffer[:length]
		}
	}
}

// Returns once every other goroutine is parked.
func settle() {
	for {
		text := tracebacks(true)
		if !bytes.Contains(text, []byte(" [runnable")) && bytes.Count(text, []byte(" [running")) == 1 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Runs it until it parks.
func spawn(role string, body func()) {
	begun := make(chan bool)
	go func() {
		say("thread " + role + " " + string(bytes.Fields(tracebacks(false))[1]))
		close(begun)
		body()
	}()
	<-begun
	settle()
}

//go:noinline
func rest() { time.Sleep(1000 * time.Hour) }

type account struct {
	balance int
	mu      sync.Mutex
}

//go:noinline
func transferDeferring(from, to *sync.Mutex, gate chan int) {
	from.Lock()
	defer from.Unlock()
	<-gate
	to.Lock()
	defer to.Unlock()
}

//go:noinline
func (from *account) pay(to *account, gate chan int) {
	from.mu.Lock()
	<-gate
	to.mu.Lock()
	if from.balance < 0 {
		to.mu.Unlock()
		from.mu.Unlock()
		return
	}
	from.balance--
	to.balance++
	to.mu.Unlock()
	from.mu.Unlock()
}

//go:noinline
func with(lock sync.Locker, body func()) {
	lock.Lock()
	body()
	lock.Unlock()
}

//go:noinline
func pass(lock *sync.Mutex) {
	lock.Lock()
	turns++
	lock.Unlock()
}

//go:noinline
func read(lock *sync.RWMutex, body func()) {
	lock.RLock()
	defer lock.RUnlock()
	body()
}

//go:noinline
func write(lock *sync.RWMutex, body func()) {
	lock.Lock()
	defer lock.Unlock()
	body()
}

// A defer in a loop has a record on the heap.
//
//go:noinline
func withAll(locks []*sync.Mutex, body func()) {
	for _, lock := range locks {
		lock.Lock()
		defer lock.Unlock()
	}
	body()
}

func nothing() {}

// A role is "CYCLE" for each member of that cycle.
func hangs() {
	gate := make(chan int)
	left, right := newLock[sync.Mutex]("left"), newLock[sync.Mutex]("right")
	spawn("deferred", func() { transferDeferring(left, right, gate) })
	spawn("deferred", func() { transferDeferring(right, left, gate) })
	spawn("queued", func() { pass(left) })

	accounts := make([]account, 3)
	for i := range accounts {
		from, to := &accounts[i], &accounts[(i+1)%len(accounts)]
		spawn("ring", func() { from.pay(to, gate) })
	}

	twice := newLock[sync.Mutex]("twice")
	spawn("relock", func() { with(twice, func() { pass(twice) }) })

	once := newLock[sync.Once]("once")
	spawn("once", func() { once.Do(func() { once.Do(nothing) }) })

	reread := newLock[sync.RWMutex]("reread")
	spawn("reread", func() { read(reread, func() { <-gate; read(reread, nothing) }) })
	spawn("reread", func() { write(reread, nothing) })

	upgraded := newLock[sync.RWMutex]("upgraded")
	spawn("upgrade", func() { read(upgraded, func() { write(upgraded, nothing) }) })
	close(gate)
}

var global sync.Mutex

//go:noinline
func holdGlobal() {
	global.Lock()
	rest()
	global.Unlock()
}

// It releases the lock in each turn, but is between two turns.
//
//go:noinline
func poll(lock *sync.Mutex) {
	for {
		rest()
		lock.Lock()
		turns++
		lock.Unlock()
	}
}

type till struct {
	cash int
	sync.Mutex
}

// In a function of one line, Go 1.19 does not mark the first lock instruction as inlined.
//
//go:noinline
func (t *till) count() { t.Lock(); t.cash++; t.Unlock() }

//go:noinline
func (t *till) audit() {
	for {
		rest()
		t.count()
	}
}

// Roles are "LOCK holder" and "LOCK waiter". No other goroutine holds or waits for a lock.
func stalls() {
	queue := func(name string, lock *sync.Mutex) {
		for i := 0; i < 3; i++ {
			spawn(name+" waiter", func() { pass(lock) })
		}
	}
	report("global", unsafe.Pointer(&global))
	spawn("global holder", holdGlobal)
	spawn("bystander", func() { poll(&global) })
	queue("global", &global)

	looped := []*sync.Mutex{new(sync.Mutex), newLock[sync.Mutex]("looped"), new(sync.Mutex)}
	spawn("looped holder", func() { withAll(looped, rest) })
	queue("looped", looped[1])

	// Its taker waits for it too, until another goroutine releases it.
	baton := newLock[sync.Mutex]("baton")
	spawn("baton waiter", func() { baton.Lock(); pass(baton) })
	spawn("baton holder", func() { rest(); baton.Unlock() })

	abandoned := new(till)
	forgotten := &abandoned.Mutex
	report("forgotten", unsafe.Pointer(forgotten))
	spawn("bystander", abandoned.audit)
	spawn("bystander", func() { forgotten.Lock() })
	spawn("bystander", func() { poll(forgotten) })
	queue("forgotten", forgotten)

	guard := newLock[sync.Mutex]("guard")
	cond := sync.NewCond(guard)
	spawn("bystander", func() { guard.Lock(); defer guard.Unlock(); cond.Wait() })
	spawn("guard holder", func() { with(guard, rest) })
	queue("guard", guard)

	shared := newLock[sync.RWMutex]("shared")
	spawn("shared holder", func() { read(shared, rest) })
	spawn("shared holder", func() { with(shared.RLocker(), rest) })
	spawn("shared waiter", func() { write(shared, nothing) })
	spawn("shared waiter", func() { write(shared, nothing) })
	spawn("shared waiter", func() { read(shared, nothing) })

	written := newLock[sync.RWMutex]("written")
	spawn("written holder", func() { write(written, rest) })
	spawn("written waiter", func() { read(written, nothing) })

	full := newChannel("full", 1)
	spawn("full waiter", func() { full <- 1; full <- 2 })
}

//go:noinline
func relay(in, out chan int) {
	out <- 1
	<-in
}

// Only the relays wait for each other. The others queue for two semaphores, in one order.
func jam() {
	north, south := newChannel("north", 0), newChannel("south", 0)
	spawn("north waiter", func() { relay(south, north) })
	spawn("south waiter", func() { relay(north, south) })
	outer, inner := newChannel("outer", 1), newChannel("inner", 1)
	spawn("bystander", func() { inner <- 1; rest(); <-inner })
	for i := 0; i < 2; i++ {
		spawn("bystander", func() { outer <- 1; inner <- 1; <-inner; <-outer })
	}
}

//go:noinline
func descend(depth int, body func()) int {
	var padding [16]int
	if depth == 0 {
		body()
		return 0
	}
	return descend(depth-1, body) + padding[depth%16]
}

func idle() {
	jobs, quit := newChannel("jobs", 8), newChannel("quit", 0)
	group := newLock[sync.WaitGroup]("group")
	for i := 0; i < 4; i++ {
		group.Add(1)
		spawn("jobs waiter", func() {
			defer group.Done()
			for range jobs {
			}
		})
	}
	spawn("group waiter", group.Wait)
	for i := 0; i < 2; i++ {
		spawn("selector", func() {
			select {
			case <-jobs:
			case <-quit:
			}
		})
	}
	cond := newLock[sync.Cond]("cond")
	cond.L = new(sync.Mutex)
	spawn("cond waiter", func() { with(cond.L, cond.Wait) })
	input, output, _ := os.Pipe()
	spawn("reader", func() { input.Read(make([]byte, 1)); output.Close() })
	spawn("sleeper", func() { descend(20, rest) })
	spawn("nil", func() { <-(chan int)(nil) })
	spawn("forever", func() { select {} })
}

//go:noinline
func burn(steps int) {
	for i := 0; i < steps; i++ {
		atomic.LoadInt64(&turns)
	}
}

func repeat(count int, body func(i int)) {
	for i := 0; i < count; i++ {
		go func(i int) {
			for turn := i; ; turn++ {
				body(turn)
				atomic.AddInt64(&turns, 1)
			}
		}(i)
	}
}

// Never hung, though any two of its stacks from different moments may seem so.
func busy() {
	var a, b, baton sync.Mutex
	var order, table sync.RWMutex
	nap := func() { time.Sleep(50 * time.Microsecond) }
	repeat(3, func(int) { read(&order, func() { with(&a, func() { nap(); with(&b, nap) }) }) })
	repeat(1, func(int) { write(&order, func() { with(&b, func() { with(&a, nap) }) }); nap() })
	repeat(2, func(int) {
		baton.Lock()
		go func() { nap(); baton.Unlock() }()
	})
	repeat(3, func(turn int) {
		if turn%8 == 0 {
			write(&table, nap)
		} else {
			// Its stack grows and shrinks, and so moves.
			descend(turn%300, func() { read(&table, nap) })
		}
	})
	repeat(1, func(int) {
		var signal sync.Mutex
		signal.Lock()
		time.AfterFunc(time.Millisecond, signal.Unlock)
		with(&signal, nothing)
	})
	repeat(1, func(int) { runtime.GC(); time.Sleep(20 * time.Millisecond) })
}

//go:noinline
func slowSection(lock *sync.Mutex) {
	lock.Lock()
	defer lock.Unlock()
	time.Sleep(20 * time.Millisecond)
}

//go:noinline
func endlessSection(lock *sync.Mutex, begun chan int) {
	lock.Lock()
	close(begun)
	for atomic.LoadInt64(&turns) >= 0 {
		burn(1000)
	}
	lock.Unlock()
}

//go:noinline
func work(group *sync.WaitGroup, forgets bool) {
	if !forgets {
		group.Done()
	}
}

// One Done never comes, and the program carries on.
func undone() {
	var group sync.WaitGroup
	group.Add(2)
	go work(&group, false)
	go work(&group, true)
	go func() {
		settle()
		say("ready")
		os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}()
	group.Wait()
}

func spinning() {
	lock, begun := newLock[sync.Mutex]("spun"), make(chan int)
	spawn("spun waiter", func() { <-begun; pass(lock) })
	go endlessSection(lock, begun)
	for !bytes.Contains(tracebacks(true), []byte("lockSlow")) || bytes.Count(tracebacks(true), []byte(" [run")) > 2 {
		time.Sleep(time.Millisecond)
	}
}

// With own, each waits on a channel of its own. Otherwise a tenth queue on one mutex.
func crowd(count int, own bool) {
	jobs, lock := newChannel("jobs", 0), newLock[sync.Mutex]("crowded")
	spawn("crowded holder", func() { with(lock, rest) })
	for i := 0; i < count; i++ {
		switch {
		case own:
			go func() { <-make(chan int) }()
		case i%10 == 0:
			go pass(lock)
		default:
			go func() { <-jobs }()
		}
	}
}

func main() {
	switch os.Args[1] {
	case "hangs":
		hangs()
		settle()
	case "stalls":
		stalls()
	case "jam":
		jam()
	case "idle":
		idle()
	case "busy":
		busy()
	case "contended":
		lock := newLock[sync.Mutex]("contended")
		repeat(3, func(int) { slowSection(lock) })
	case "undone":
		undone()
	case "spinning":
		spinning()
	default:
		count, _ := strconv.Atoi(os.Args[2])
		crowd(count, os.Args[1] == "scattered")
		settle()
	}
	say("ready")
	line := make([]byte, 4096)
	for {
		length, err := os.Stdin.Read(line)
		if err != nil {
			return
		}
		if words := bytes.Fields(line[:length]); string(words[0]) == "stacks" {
			os.WriteFile(string(words[1]), tracebacks(true), 0o600)
			say("written")
		} else {
			say("counters turns=" + strconv.FormatInt(atomic.LoadInt64(&turns), 10))
		}
	}
}
