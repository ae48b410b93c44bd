package lock

import (
	"context"
	"sync"

	"github.com/paddock-zk/paddock/client"
)

// A gate admits one of a client's waiters at a time to the race for a non-fair
// lock, so that the herd is one of clients, not of goroutines.
type gate struct {
	turn  chan struct{}
	users int // guarded by gates
}

type gateKey struct {
	client *client.Client
	path   string
}

// gates holds only those that are in use.
var gates = struct {
	sync.Mutex
	inUse map[gateKey]*gate
}{inUse: map[gateKey]*gate{}}

// inTurn runs race once no other goroutine of the client races for path.
func inTurn(ctx context.Context, c *client.Client, path string, race func() (Hold, error)) (Hold, error) {
	key := gateKey{c, path}
	gates.Lock()
	g := gates.inUse[key]
	if g == nil {
		g = &gate{turn: make(chan struct{}, 1)}
		gates.inUse[key] = g
	}
	g.users++
	gates.Unlock()
	defer func() {
		gates.Lock()
		defer gates.Unlock()
		if g.users--; g.users == 0 {
			delete(gates.inUse, key)
		}
	}()

	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
		return race()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
