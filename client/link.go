package client

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// The little of the wire format that a link needs. Offsets count the length
// that starts each frame.
const (
	lengthSize      = 4
	replyHeaderSize = 16
	maxGreetingSize = 256

	xidOffset         = 4
	opcodeOffset      = 8  // in a request
	watchZxidOffset   = 12 // in setWatches
	replyZxidOffset   = 8
	replyErrorOffset  = 16
	helloZxidOffset   = 8 // in the client's handshake
	grantedTimeOffset = 8 // in the server's handshake

	opPing       = 11
	opClose      = -11
	opSetWatches = 101
	xidPing      = -2

	codeUnimplemented = -6
	codeAuthFailed    = -115
	codeAuthRequired  = -124
)

var (
	pingFrame = []byte{0, 0, 0, 8, 0xff, 0xff, 0xff, 0xfe, 0, 0, 0, opPing}

	errNotZooKeeper = errors.New("the reply is not in ZooKeeper's protocol")
	errStalled      = errors.New("no answer in time")
)

// link is one connection as the library sees it. It learns from the passing
// frames what the library does not tell, and corrects what it gets wrong.
//
// The link, not the library, remembers the last zxid. The library would
// restore watches with a zxid that replies on the new connection have already
// advanced, which loses events and is a data race.
type link struct {
	net.Conn
	session  *Session
	server   string
	opened   time.Time // just before the handshake was sent
	baseZxid int64     // the newest seen on earlier connections
	renewals renewals
	out      batcher
	hints    hintTable

	greeted atomic.Bool
	timeout time.Duration // set before greeted

	closed        chan struct{}
	closing       sync.Once
	replies       atomic.Int64 // pings and events are not counted
	closeXid      atomic.Int32
	closeAnswered atomic.Bool

	// These belong to the library's reader.
	in        *bufio.Reader
	unread    int // bytes left of the current frame
	handshake func()
}

func newLink(s *Session, server string, socket net.Conn) *link {
	l := &link{
		Conn:     socket,
		session:  s,
		server:   server,
		opened:   time.Now(),
		baseZxid: s.zxid.Load(),
		closed:   make(chan struct{}),
		in:       bufio.NewReaderSize(socket, 16<<10),
	}
	l.out.socket, l.out.failed = socket, l.fail
	l.handshake = l.expectReplies(s.dialer.patience())
	return l
}

// Write sends one whole frame. It hides errors, which would make the library
// answer a request twice and hang; the reader fails instead.
func (l *link) Write(frame []byte) (int, error) {
	if !l.greeted.Load() {
		binary.BigEndian.PutUint64(frame[helloZxidOffset:], uint64(l.baseZxid))
	} else {
		switch int32At(frame, opcodeOffset) {
		case opPing:
			l.renewals.pinged(time.Now())
		case opSetWatches:
			binary.BigEndian.PutUint64(frame[watchZxidOffset:], uint64(l.baseZxid))
		case opClose:
			l.closeXid.Store(int32At(frame, xidOffset))
		}
	}
	l.out.write(frame)
	return len(frame), nil
}

// Read passes on bytes of one frame at a time, after a look at its header.
func (l *link) Read(p []byte) (n int, err error) {
	if l.unread == 0 {
		err = l.inspect()
	}
	if err == nil {
		n, err = l.in.Read(p[:min(len(p), l.unread)])
		l.unread -= n
	}
	if err != nil {
		l.fail(err)
	}
	return n, err
}

func (l *link) inspect() error {
	header, err := l.in.Peek(lengthSize + replyHeaderSize)
	if err != nil {
		return err
	}
	size := int(int32At(header, 0))
	if size < replyHeaderSize || size > maxGreetingSize && !l.greeted.Load() {
		return errNotZooKeeper
	}
	l.unread = lengthSize + size

	if !l.greeted.Load() {
		l.handshake()
		l.timeout = time.Duration(int32At(header, grantedTimeOffset)) * time.Millisecond
		l.greeted.Store(l.timeout > 0) // otherwise the session has expired
		return nil
	}
	switch xid := int32At(header, xidOffset); {
	case xid == xidPing:
		l.renewals.answered(time.Now(), l.timeout)
	case xid == -opAddWatch && int32At(header, replyErrorOffset) == codeUnimplemented:
		l.session.client.lacksHints.Store(true) // and the server hangs up
	case xid >= 0:
		l.replies.Add(1)
		if zxid := int64(binary.BigEndian.Uint64(header[replyZxidOffset:])); zxid > 0 {
			l.session.zxid.Store(zxid)
			binary.BigEndian.PutUint64(header[replyZxidOffset:], 0)
		}
		if xid == l.closeXid.Load() {
			l.closeAnswered.Store(true)
		}
		if code := int32At(header, replyErrorOffset); code == codeAuthFailed || code == codeAuthRequired {
			l.session.client.noteError(ErrAuthFailed)
		}
	}
	return nil
}

// expectReplies closes the link if, before stop is called, a whole period goes
// by without a reply. Answered pings do not count: a server that has lost its
// quorum keeps answering them.
func (l *link) expectReplies(period time.Duration) (stop func()) {
	done := make(chan struct{})
	l.session.client.running.Go(func() {
		for seen := int64(-1); seen != l.replies.Load(); {
			seen = l.replies.Load()
			select {
			case <-time.After(period):
			case <-done:
				return
			case <-l.closed:
				return
			}
		}
		l.session.dialer.stalls.Add(1)
		l.fail(errStalled)
	})
	return sync.OnceFunc(func() { close(done) })
}

// Close implements net.Conn.
func (l *link) Close() error {
	l.fail(nil)
	return nil
}

// fail closes the link and records the cause, if there is one.
func (l *link) fail(cause error) {
	l.closing.Do(func() {
		c := l.session.client
		// A server hangs up after it rejects a credential: keep the real cause.
		if cause != nil && l.session.Err() == nil && !errors.Is(c.LastError(), ErrAuthFailed) {
			c.noteError(fmt.Errorf("%s: %w", l.server, cause))
		}
		close(l.closed)
		l.Conn.Close()
	})
}

func (l *link) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func int32At(frame []byte, offset int) int32 {
	return int32(binary.BigEndian.Uint32(frame[offset:]))
}
