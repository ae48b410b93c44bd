package follow

import (
	"path"
	"time"

	"github.com/paddock-zk/paddock/client"
)

// A listing costs more the more children there are. So from manyChildren on, a
// mirror learns of new ones from hints, and lists at most every listingPause,
// to find what the hints left out. A child that goes fires its own watch.
const (
	manyChildren = 256
	listingPause = time.Second
)

// adjustHints starts or stops the hints. Between the two sizes it leaves them
// as they are, since each switch costs a listing.
func (m *mirror) adjustHints(s *client.Session) {
	switch children := len(m.root.children); {
	case children < manyChildren/2:
		m.endHints()
	case children >= manyChildren && m.target.Scope == Children && m.stopHints == nil:
		m.stopHints = s.HintChildren(m.root.path, m.hint)
	}
}

func (m *mirror) endHints() {
	if m.stopHints != nil {
		m.stopHints()
		m.stopHints = nil
	}
	m.hinted.Store(false)
}

func (m *mirror) hint(event client.Event) {
	m.hinted.Store(true)
	if event.Type == client.EventCreated {
		m.mu.Lock()
		m.arrivals = append(m.arrivals, path.Base(event.Path))
		m.mu.Unlock()
		m.wake()
	}
}

// childrenChanged has n listed again: at once, unless a hint has just told of the change.
func (m *mirror) childrenChanged(n *node, event client.Event) {
	if m.hinted.Swap(false) && event.Type == client.EventChildrenChanged {
		time.AfterFunc(listingPause, func() { m.mark(n, childNames) })
	} else {
		m.mark(n, childNames)
	}
}
