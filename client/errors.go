package client

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"
)

// Errors about the connection and the session. Test for them with errors.Is.
var (
	// ErrOutcomeUnknown means that a write was sent and no answer came, so it
	// may or may not have been applied. A write that fails in any other way
	// was not applied.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrSessionExpired means that the session is over.
	ErrSessionExpired = zk.ErrSessionExpired
	// ErrSessionInDoubt means that the servers may soon expire the session,
	// because nothing proves that they have heard from it.
	ErrSessionInDoubt = errors.New("session in doubt")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("client is closed")
	// ErrAuthFailed means that a server rejected a credential.
	ErrAuthFailed = zk.ErrAuthFailed
)

// Reasons why a request was refused. Those that go-zookeeper also has are the
// same values.
var (
	ErrNoNode                  = zk.ErrNoNode
	ErrNodeExists              = zk.ErrNodeExists
	ErrBadVersion              = zk.ErrBadVersion
	ErrNotEmpty                = zk.ErrNotEmpty
	ErrNoAuth                  = zk.ErrNoAuth
	ErrInvalidACL              = zk.ErrInvalidACL
	ErrInvalidPath             = zk.ErrInvalidPath
	ErrBadArguments            = zk.ErrBadArguments
	ErrNoChildrenForEphemerals = zk.ErrNoChildrenForEphemerals
	ErrReconfigDisabled        = zk.ErrReconfigDisabled
	ErrTooLarge                = errors.New("request is too large")
	ErrQuotaExceeded           = errors.New("quota exceeded")
	ErrUnsupported             = errors.New("not supported or not enabled on the server")
	// ErrUnavailable means that the same request may succeed later.
	ErrUnavailable = errors.New("the server cannot do that now")
)

// Error is the error of a failed operation.
type Error struct {
	Op   string
	Path string
	// Index is the position of the operation that failed a Multi.
	Index int
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("%s %q: %v", e.Op, e.Path, e.Err) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// errConnectionLost is the cause of an unknown outcome.
var errConnectionLost = errors.New("connection lost")

// refusals maps the text of each go-zookeeper error that proves that a request
// was not applied. The library has nothing but text for the newer codes.
var refusals = func() map[string]error {
	known := map[string]error{
		"unknown error: -6":   ErrUnsupported,
		"unknown error: -13":  fmt.Errorf("%w: the new members have no quorum", ErrUnavailable),
		"unknown error: -14":  fmt.Errorf("%w: another reconfiguration is in progress", ErrUnavailable),
		"unknown error: -119": fmt.Errorf("%w: it is read-only", ErrUnavailable),
		"unknown error: -120": fmt.Errorf("%w: ephemeral nodes in a local session", ErrUnsupported),
		"unknown error: -124": fmt.Errorf("%w: the server requires credentials", ErrAuthFailed),
		"unknown error: -125": ErrQuotaExceeded,
		"unknown error: -127": fmt.Errorf("%w: throttled", ErrUnavailable),
	}
	for _, err := range []error{
		ErrNoNode, ErrNodeExists, ErrBadVersion, ErrNotEmpty, ErrNoAuth, ErrInvalidACL, ErrInvalidPath,
		ErrBadArguments, ErrNoChildrenForEphemerals, ErrReconfigDisabled, ErrAuthFailed,
	} {
		known[err.Error()] = err
	}
	return known
}()

// unanswered reports whether the library gave up on a request with its
// connection.
func unanswered(err error) bool {
	return errors.Is(err, zk.ErrConnectionClosed) || errors.Is(err, zk.ErrClosing) || errors.Is(err, zk.ErrSessionMoved)
}

// refused reports whether err can only have come from a server, which means
// that the request was sent.
func refused(err error) bool {
	return refusals[err.Error()] != nil && !errors.Is(err, ErrInvalidPath)
}
