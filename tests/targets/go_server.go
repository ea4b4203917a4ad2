// A web server with many idle connections. At the command "hang", one goroutine asks it for a page
// while holding the lock that pages need, and another logs to a full pipe.
package main

// With C, Debian's compiled net/http is used as it is.

import "C"

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"
)

type cache struct {
	sync.RWMutex
	pages map[string]int
}

func (c *cache) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.RLock()
	size := c.pages[r.URL.Path]
	c.RUnlock()
	fmt.Fprint(w, size)
}

func fetch(url string) (int, error) {
	response, err := (&http.Client{Transport: &http.Transport{}}).Get(url)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return len(body), err
}

func (c *cache) refresh(url string) {
	c.Lock()
	size, err := fetch(url)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("%s has %d bytes", url, size)
	c.pages[url] = size
	c.Unlock()
}

func chatter(logger *log.Logger) {
	logger.Print(string(make([]byte, 1<<20)))
}

func await(places ...string) {
	buffer := make([]byte, 8<<20)
	for _, place := range places {
		for !bytes.Contains(buffer[:runtime.Stack(buffer, true)], []byte(place)) {
			time.Sleep(time.Millisecond)
		}
	}
	for bytes.Count(buffer[:runtime.Stack(buffer, true)], []byte(" [run")) > 1 {
		time.Sleep(time.Millisecond)
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	url, pages := "http://"+listener.Addr().String(), &cache{pages: map[string]int{}}
	go http.Serve(listener, pages)
	for i := 0; i < 100; i++ {
		fetch(url)
	}
	await()
	fmt.Println("ready")

	commands := bufio.NewScanner(os.Stdin)
	commands.Scan()
	go pages.refresh(url)
	unread, output, _ := os.Pipe()
	defer unread.Close()
	logger := log.New(output, "", 0)
	go chatter(logger)
	await("waitWrite")
	go logger.Print("a word")
	await("lockSlow", "sync.(*RWMutex).RLock")
	fmt.Println("hung")
	commands.Scan()
}
