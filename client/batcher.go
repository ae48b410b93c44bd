package client

import (
	"io"
	"sync"
	"sync/atomic"
)

// maxBatch keeps the server busy while a long burst is still being encoded.
const maxBatch = 8 << 10

// batcher joins requests that are made at the same time into one write; the
// library makes a system call for each. It holds a frame back only while another
// is sure to follow, so a lone request never waits.
type batcher struct {
	socket io.Writer
	failed func(error)

	expected atomic.Int32 // never more than the frames that are on their way

	mu   sync.Mutex
	held []byte
}

// expect promises that n frames follow at once, or else a call to flush.
func (b *batcher) expect(n int32) { b.expected.Add(n) }

// write takes one whole frame, which need not have been expected.
func (b *batcher) write(frame []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	following := b.expected.Add(-1)
	if following < 0 {
		b.expected.Add(1)
	}
	if len(b.held)+len(frame) > maxBatch {
		b.sendHeld()
	}
	if len(frame) > maxBatch {
		b.send(frame)
	} else if b.held = append(b.held, frame...); following <= 0 {
		b.sendHeld()
	}
}

// flush voids all promises, and sends what was waiting for them.
func (b *batcher) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected.Store(0)
	b.sendHeld()
}

func (b *batcher) sendHeld() {
	if len(b.held) > 0 {
		b.send(b.held)
		b.held = b.held[:0]
	}
}

func (b *batcher) send(frames []byte) {
	if _, err := b.socket.Write(frames); err != nil {
		b.failed(err)
	}
}
