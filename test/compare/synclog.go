//go:build linux

package main

import (
	"log"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

const sector, logSize = 4096, 16 << 20

// openLogs returns the least that a durable write takes: a sector goes to each member's log, and commit returns when
// a majority has synced it. No message passes between members.
func openLogs(dir string, members int) (commit func(), err error) {
	var logs []chan chan<- struct{}
	for i := range members {
		file, err := os.OpenFile(filepath.Join(dir, "log-"+strconv.Itoa(i)), os.O_WRONLY|os.O_CREATE|syscall.O_DIRECT, 0o600)
		if err != nil {
			return nil, err
		}
		zeros := make([]byte, logSize)
		overwrite(file, zeros, 0)
		writes := make(chan chan<- struct{}, 1)
		logs = append(logs, writes)
		go func() {
			for offset := int64(0); ; offset = (offset + sector) % logSize {
				synced := <-writes
				overwrite(file, zeros[:sector], offset)
				synced <- struct{}{}
			}
		}()
	}
	var turn sync.Mutex
	return func() {
		turn.Lock()
		defer turn.Unlock()
		synced := make(chan struct{}, members)
		for _, writes := range logs {
			writes <- synced
		}
		for range members/2 + 1 {
			<-synced
		}
	}, nil
}

func overwrite(file *os.File, data []byte, offset int64) {
	_, err := file.WriteAt(data, offset)
	if err == nil {
		err = syscall.Fdatasync(int(file.Fd()))
	}
	if err != nil {
		log.Fatal(err)
	}
}
