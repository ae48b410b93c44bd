package consensus

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/paddock-zk/paddock/server/internal/membership"
	"github.com/paddock-zk/paddock/server/internal/store"
)

// host is the world as a core sees it. No method blocks or calls back into the core.
type host interface {
	// send may lose, repeat or reorder the message.
	send(to peerID, m *message)
	// setPeers names the members to keep in touch with, and the ensemble if this member is bound to one.
	setPeers(members membership.Set, ensemble uint64)
	// write queues a job for writeJobs, after which the host calls core.written.
	write(diskJob)
	// apply queues a job for the applier, and later runs what the job returns on the core.
	apply(applyJob)
	// fetch gets a snapshot from a peer's core.offer, and then calls core.fetched, which abort brings forward.
	fetch(from peerID, proof bool) (abort func())
	// wallClock is used only to stamp entries and to measure. No decision depends on it.
	wallClock() time.Time
	// committed reports how long one of this member's batches took.
	committed(took time.Duration)
}

// core holds one member's rules. Its host calls it from one goroutine at a time, and calls settle after each input.
type core struct {
	*Config
	timing
	self   peerID
	host   host
	log    *slog.Logger
	random *rand.Rand
	// now advances only with ticks, and by a limited step, so a pause of this process makes no deadline pass.
	now time.Duration

	// raft is nil while this member has no log that it can vouch for. It then neither votes nor acknowledges.
	raft    *raft.RawNode
	vote    store.Vote // the newest that raft has, durable or not
	leader  peerID
	applied uint64
	roster  roster
	peers   map[peerID]*peerState
	bound   bool // the host has been told that this member is established

	leaderContact time.Duration // when there was last proof of a leader
	leaderHears   time.Duration // when there was last proof that a leader hears this member
	writes        int           // disk jobs under way
	diskProgress  time.Duration
	acked         store.Position // the last acknowledgement since the last tick
	stopping      bool

	outbox   outbox
	election election
	catchUp  catchUp
	census   censusRound
	change   memberChange
	stats    Stats
}

// peerState is what is known of another member.
type peerState struct {
	ballot     ballot
	lag        uint64 // when the ballot came
	heardAt    time.Duration
	followedAt time.Duration // when it last answered this member as its leader
	heard      bool          // ballot is recent, and its link has not closed since
	down       bool          // the last attempt to reach it failed
	foreign    bool          // it holds data, and refuses this member
}

// newCore returns a core that carries on from what a has applied.
func newCore(cfg *Config, h host, a *applier, random *rand.Rand) *core {
	c := &core{
		Config: cfg, timing: timingFor(cfg.Tick), self: cfg.self(), host: h, log: cfg.Logger, random: random,
		peers: map[peerID]*peerState{},
	}
	if a.roster.Ensemble == 0 {
		c.adoptRoster(roster{Members: cfg.Members, Version: cfg.MembersVersion})
	} else {
		c.startRaft(a.progress())
	}
	return c
}

func (c *core) startRaft(p progress) {
	c.adoptRoster(p.roster)
	c.applied, c.outbox.replaces = p.index, p.cursor.Stream
	c.vote = c.Store.Vote()
	c.vote.Commit = max(c.vote.Commit, p.index)
	var err error
	c.raft, err = raft.NewRawNode(&raft.Config{
		ID: uint64(c.self), Applied: p.index,
		Storage: &raftStorage{Store: c.Store, vote: c.vote, members: p.roster.confState(), log: c.log, applied: &c.applied},
		// Only the leader is ticked, so ElectionTick is just the period of its quorum check.
		HeartbeatTick: 1, ElectionTick: int(c.silence / c.beat),
		PreVote: true, CheckQuorum: true, AsyncStorageWrites: true, StepDownOnRemoval: true, DisableProposalForwarding: true,
		MaxSizePerMsg: 1 << 20, MaxInflightMsgs: 256, MaxInflightBytes: 16 << 20, MaxCommittedSizePerReady: 8 << 20,
		Logger: raftLogger(c.log),
	})
	if err != nil {
		panic(err) // the settings above are constants, or have been validated
	}
}

// dropRaft gives up the log until a snapshot replaces it.
func (c *core) dropRaft() {
	c.raft = nil
	c.setLeader(nobody)
	c.endTenure("its log is being replaced")
}

func (c *core) leading() bool { return c.leader == c.self }

func (c *core) stalled() bool { return c.writes > 0 && c.now-c.diskProgress > c.stall }

func (c *core) tick(elapsed time.Duration) {
	c.now += min(elapsed, 4*c.beat)
	c.acked = store.Position{} // it may have been lost
	for _, p := range c.peers {
		p.heard = p.heard && c.now-p.heardAt <= c.silence
	}
	switch {
	case c.leading():
		c.leaderContact, c.leaderHears = c.now, c.now
		c.raft.Tick()
		if c.stopping || c.stalled() {
			c.handOver()
		}
		c.tickCensus()
		c.driveChange()
	case c.now-c.leaderContact > c.silence:
		c.forgetLeader("it is silent")
	}
	c.tickOutbox()
	c.tickCatchUp()
	c.tickElection()
}

// receive handles a message from a peer that has proved who it is.
func (c *core) receive(from peerID, m *message) {
	if m.kind == kindBallot {
		c.receiveBallot(from, m)
		return
	}
	if c.raft == nil || m.ensemble != c.roster.Ensemble {
		return
	}
	switch m.kind {
	case kindRaft:
		c.receiveRaft(from, m.raft)
	case kindProposal:
		if c.leading() {
			c.propose(m.batch)
		}
	case kindPoll:
		c.send(from, &message{kind: kindActivity, round: m.round, activity: c.Machine.Activity()})
	case kindActivity:
		c.census.record(from, m.round, m.activity)
	}
}

func (c *core) receiveRaft(from peerID, m *pb.Message) {
	m.From, m.To = new(uint64(from)), new(uint64(c.self))
	if fromLeader(m.GetType()) && m.GetTerm() >= c.vote.Term {
		if c.leaderContact = c.now; m.GetType() == pb.MsgHeartbeat && !m.GetReject() {
			c.leaderHears = c.now
		}
		if !c.canFollow(from, m) {
			return
		}
	}
	if p := c.peers[from]; p != nil && toLeader(m.GetType()) {
		p.followedAt = c.now
	}
	c.election.noteHandOver(m)
	_ = c.raft.Step(m) // fails only for a reply from a former member
}

func (c *core) send(to peerID, m *message) {
	m.ensemble = c.roster.Ensemble
	c.host.send(to, m)
}

// settle does all the work that the last input made possible.
func (c *core) settle() {
	for {
		if c.leader == nobody || c.election.changed {
			c.elect()
		}
		c.flushOutbox()
		if c.raft == nil || !c.raft.HasReady() {
			return
		}
		c.dispatch(c.raft.Ready())
	}
}

func (c *core) dispatch(ready raft.Ready) {
	if state := ready.HardState; !raft.IsEmptyHardState(state) {
		vote := store.Vote{Term: state.GetTerm(), For: state.GetVote(), Commit: state.GetCommit()}
		if vote.Term != c.vote.Term {
			c.setLeader(nobody)
			c.termChanged(vote.For != 0)
		}
		c.vote = vote
	}
	if ready.SoftState != nil || c.leader == nobody {
		c.setLeader(peerID(c.raft.BasicStatus().Lead))
	}
	var voteRequests []*pb.Message
	for _, m := range ready.Messages {
		switch m.GetType() {
		case pb.MsgVote:
			// These wait for the write of their term, which comes later in the list. Raft would let a candidate win
			// on the others' votes alone, and after a power loss lead the same term again with other entries.
			voteRequests = append(voteRequests, m)
		case pb.MsgStorageAppend:
			responses := append(m.Responses, voteRequests...) //nolint:gocritic // raft has let go of the slice
			c.write(diskJob{raft: c.raft, vote: c.vote, entries: m.Entries, sync: ready.MustSync, responses: responses})
		case pb.MsgStorageApply:
			c.applyEntries(m)
		case pb.MsgSnap:
			// The follower fetches a fresh snapshot by itself. This message is repeated each beat until it has one.
			c.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
			c.deliver(m)
		case pb.MsgHeartbeat:
			c.annotateHeartbeat(m)
			c.deliver(m)
		default:
			c.election.noteHandOver(m)
			c.deliver(m)
		}
	}
}

// annotateHeartbeat fills two fields that raft leaves unused. LogTerm lets the follower check the entry that it is told
// to commit. Reject says that its answers do not arrive, so neither does word of its clients.
func (c *core) annotateHeartbeat(m *pb.Message) {
	if m.GetCommit() <= c.applied {
		term, _ := c.Store.Term(m.GetCommit()) // zero, if compacted, asks for no check
		m.LogTerm = &term
	}
	p := c.peers[peerID(m.GetTo())]
	m.Reject = new(p == nil || c.now-p.followedAt > c.silence)
}

func (c *core) deliver(messages ...*pb.Message) {
	for _, m := range messages {
		if to := peerID(m.GetTo()); to == c.self {
			_ = c.raft.Step(m) // fails only once this member has been removed
		} else if !c.repeatsAck(m) {
			c.send(to, &message{kind: kindRaft, raft: m})
		}
	}
}

// repeatsAck reports whether the leader has been told as much since the last tick. Raft acknowledges each notice of a
// commit too, which would be a quarter of all messages.
func (c *core) repeatsAck(m *pb.Message) bool {
	if m.GetType() != pb.MsgAppResp || m.GetReject() {
		return false
	}
	last := c.acked
	c.acked = store.Position{Index: m.GetIndex(), Term: m.GetTerm()}
	return c.acked == last
}

func (c *core) applyEntries(m *pb.Message) {
	node := c.raft
	c.host.apply(func(a *applier) func(*core) {
		p := a.applyEntries(m.Entries)
		return func(c *core) {
			if c.raft != node {
				return
			}
			for _, change := range p.confChanges {
				c.raft.ApplyConfChange(change)
			}
			c.applied = p.index
			c.deliver(m.Responses...)
			if p.rosterChanged {
				c.adoptRoster(p.roster)
			}
			c.outboxApplied(p)
			if p.rosterChanged && c.leading() {
				c.driveChange()
			}
		}
	})
}

func (c *core) setLeader(leader peerID) {
	if leader == c.leader {
		return
	}
	c.leader = leader
	c.census = censusRound{round: c.census.round}
	c.change = memberChange{since: c.now}
	c.resend()
	c.leaderChanged()
}

func (c *core) forgetLeader(why string) {
	if c.leader != nobody && !c.leading() {
		c.log.Warn("looking for a new leader", "last", c.leader, "because", why)
		_ = c.raft.ForgetLeader() // never fails on a follower
		c.setLeader(nobody)
	}
}

// resign makes this member stand no more. What it returns reports whether waiting for a successor is over.
func (c *core) resign() (over func(*core) bool) {
	var deadline time.Duration
	if c.stopping = true; c.leading() {
		c.handOver()
		deadline = c.now + handOverLimit
	}
	return func(c *core) bool {
		return c.now >= deadline || !c.leading() && c.leader != nobody || !slices.ContainsFunc(c.roster.voters(), c.stands)
	}
}

// stands reports whether a peer is there, and fit to lead.
func (c *core) stands(id peerID) bool { return c.hears(id) && c.peers[id].ballot.Stands }

// handOver passes leadership to the fit voter whose log is longest, if there is one.
func (c *core) handOver() {
	best, bestMatch := nobody, uint64(0)
	progress := c.raft.Status().Progress
	for _, id := range c.roster.voters() {
		if match := progress[uint64(id)].Match; c.stands(id) && match >= bestMatch {
			best, bestMatch = id, match
		}
	}
	if best != nobody && c.raft.BasicStatus().LeadTransferee == raft.None {
		c.log.Info("handing leadership over", "to", best, "diskStalled", c.stalled())
		c.raft.TransferLeader(uint64(best))
	}
}

// stop makes the core ignore all further input.
func (c *core) stop() {
	c.stopping = true
	c.dropRaft()
}

// linkUp says that a connection to a peer has just opened.
func (c *core) linkUp(id peerID) {
	if p := c.peers[id]; p != nil {
		p.down, p.foreign = false, false
		c.sendBallot(id)
	}
	if id == c.leader {
		c.resend()
	}
}

// linkDown says that a peer cannot be reached. A foreign one was reached, holds data, and refused this member.
func (c *core) linkDown(id peerID, foreign bool) {
	if p := c.peers[id]; p != nil {
		p.heard, p.down, p.foreign = false, true, foreign
	}
	if id == c.leader {
		c.forgetLeader("its connection closed")
	}
}
