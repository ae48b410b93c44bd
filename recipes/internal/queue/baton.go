package queue

import (
	"context"
	"slices"
	"strings"

	"github.com/paddock-zk/paddock/client"
)

// LongQueue is how many contenders must be ahead, for each place of the lock,
// before a baton is cheaper than a listing. Tests lower it.
var LongQueue = 64

const batonPrefix = "paddock: baton of "

// A baton keeps the cost of a handoff flat. In a long queue, a contender that is
// done with its turn writes into the lock's path its own name, and which of the
// contenders up to itself may remain: none after an exclusive holder. The one
// behind it reads that instead of listing the queue. Data that anyone else put
// there is never overwritten; such a queue just goes on listing.
type baton struct {
	version int32 // of the path when it held a baton or nothing
	last    bool  // nobody else was waiting, so the baton is cleared away
}

func (t *ticket) places() int { return max(t.me.Limit, 1) }

func (t *ticket) isLong(contenders int) bool { return contenders/t.places() >= LongQueue }

// takeBaton reports whether that contender has left a baton, and who remained.
func (t *ticket) takeBaton(ctx context.Context, from string) (remaining []string, found bool, err error) {
	data, stat, err := t.session.Get(ctx, t.queue.Path)
	if err != nil {
		return nil, false, lostIfMissing(err)
	}
	text, isBaton := strings.CutPrefix(string(data), batonPrefix)
	if t.baton = nil; !t.me.Shared && (isBaton || len(data) == 0) {
		t.baton = &baton{version: stat.Version, last: int(stat.NumChildren) <= t.me.Limit+1}
	}
	names := strings.Split(text, "/") // which no name contains
	return names[1:], isBaton && names[0] == from, nil
}

// passBaton gives up the ticket's baton, and returns the write that passes it on.
func (t *ticket) passBaton(remaining ...string) client.Op {
	b, data := t.baton, []byte{}
	if t.baton = nil; !b.last {
		data = []byte(batonPrefix + strings.Join(slices.Concat([]string{t.me.Node}, remaining), "/"))
	}
	return client.SetOp(t.queue.Path, data, b.version)
}
