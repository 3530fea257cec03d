package federation

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/testenv"
)

type keys struct{ site, node ed25519.PrivateKey }

func testKeys(name string) keys {
	site, node := sha256.Sum256([]byte("site "+name)), sha256.Sum256([]byte("node "+name))
	return keys{ed25519.NewKeyFromSeed(site[:]), ed25519.NewKeyFromSeed(node[:])}
}

func testAddresses() []netip.AddrPort {
	return []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:7421"), netip.MustParseAddrPort("[::1]:7421")}
}

// testRecord is of a federation that "s0" founded.
func testRecord(site, inviter string) record {
	r := record{federation: foundedBy(publicOf(testKeys("s0").site)), site: site, key: publicOf(testKeys(site).site)}
	return r.with(testCard(site, site)).with(testCard(site+"'s second", site)).admittedBy(testKeys(inviter).site).renewed(testKeys(site).site)
}

func testCard(node, site string) card {
	return newCard(testKeys(node).node, publicOf(testKeys(site).site), testAddresses())
}

func testToken(site string, addresses []netip.AddrPort) token {
	key := publicOf(testKeys("s0").node)
	return token{site: site, secret: secret{1}, inviters: []card{{key: key, id: key.peerID(), addresses: addresses}}}
}

func TestRosterTakesRecordsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := []record{testRecord("s0", "s0")}
		for i := range rapid.IntRange(1, 5).Draw(t, "sites") {
			records = append(records, testRecord(fmt.Sprint("s", i+1), fmt.Sprint("s", rapid.IntRange(0, i).Draw(t, "inviter"))))
		}
		moved := records[1].renewed(testKeys("s1").site)
		uninvited := []record{testRecord("x", "x"), testRecord("y", "z"), testRecord("z", "y")}
		ro := newRoster(moved.federation)
		_, err := ro.merge(rapid.Permutation(slices.Concat(records, uninvited, []record{moved})).Draw(t, "order"))
		if err != nil || len(ro.records) != len(records) || ro.records["s1"].sequence != moved.sequence {
			t.Fatalf("%d of %d members (%v)", len(ro.records), len(records), err)
		}
		last, other := records[len(records)-1].site, newRoster(moved.federation)
		if _, err := other.merge(ro.proof(last)); err != nil || other.records[last].site != last {
			t.Fatalf("the proof of %s does not convince (%v)", last, err)
		}
	})
}

func TestRosterRefusesAlteredAndRivalRecords(t *testing.T) {
	founder, member := testRecord("s0", "s0"), testRecord("s1", "s0")
	ro := newRoster(founder.federation)
	ro.set(founder)
	for i := range member.encode() {
		data := member.encode()
		data[i] ^= 1
		if altered, err := decodeRecord(data); err == nil {
			if news, _ := ro.clone().merge([]record{altered}); len(news) > 0 {
				t.Errorf("a record altered at byte %d was accepted", i)
			}
		}
	}
	ro.set(member)
	thief := testRecord("s2", "s0").with(testCard("s3", "s3")).renewed(testKeys("s2").site)
	if news, err := ro.clone().merge([]record{thief}); len(news) > 0 || err == nil {
		t.Error("a site claimed a node that had not agreed")
	}
	rival := member
	rival.nodes = []card{testCard("rival", "rival")}
	rival = rival.renewed(testKeys("rival").site).admittedBy(testKeys("s0").site)
	if _, err := ro.merge([]record{rival}); !ro.isMember(member) || len(ro.rivals()) != 1 || err != nil {
		t.Errorf("a second key for a name gave %v, %v", ro.rivals(), err)
	}
}

func TestFullFederationFitsAGreeting(t *testing.T) {
	ro, reply := newRoster(federationID{}), joinReply{}
	r := testRecord(strings.Repeat("x", maxSiteName), "s0")
	r.nodes[0].addresses = slices.Repeat([]netip.AddrPort{netip.MustParseAddrPort("[::1]:65535")}, maxAddresses)
	r.nodes, r.ending = slices.Repeat(r.nodes[:1], maxNodes), &ending{kept: make([]deed, maxDeeds)}
	if size := len(r.encode()); size > maxRecord {
		t.Errorf("a record takes %d bytes", size)
	}
	testenv.Must(t, checkToken(token{site: r.site, inviters: r.nodes[:maxVoters]}.encode()))
	for i := range maxMembers {
		reply.records, reply.up = append(reply.records, r), append(reply.up, r.site)
		ro.records[fmt.Sprint(i)] = r
	}
	if size := len(reply.encode()); size > maxRoster {
		t.Errorf("the answer takes %d bytes", size)
	}
	wantError(t, ro.fits(r), "full")
}

func TestTokenNoticesEveryTypo(t *testing.T) {
	text := testToken("oslo", testAddresses()).encode()
	testenv.Must(t, checkToken(" "+text+"\n"))
	if !regexp.MustCompile(`^[a-z][a-z0-9_]*$`).MatchString(text) {
		t.Errorf("%s needs quoting", text)
	}
	for i := range text {
		for _, letter := range tokenAlphabet + "01" {
			if typo := text[:i] + string(letter) + text[i+1:]; typo != text && checkToken(typo) == nil {
				t.Errorf("%s was accepted", typo)
			}
		}
		if checkToken(text[:i]) == nil {
			t.Errorf("the first %d letters were accepted", i)
		}
	}
	wantError(t, checkToken("hello"), "weir invite")
	wantError(t, checkToken("weir2"+text[5:]), "upgrade weir")
}

// fuzzCodec checks that whatever is decoded survives another round trip.
func fuzzCodec[T any](f *testing.F, seed T, encode func(T) []byte, decode func([]byte) (T, error)) {
	if got, err := decode(encode(seed)); err != nil || !reflect.DeepEqual(got, seed) {
		f.Fatalf("%v came back as %v (%v)", seed, got, err)
	}
	f.Add(encode(seed))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := decode(data)
		if err != nil {
			return
		}
		if again, err := decode(encode(value)); err != nil || !reflect.DeepEqual(again, value) {
			t.Fatalf("%v came back as %v (%v)", value, again, err)
		}
	})
}

func FuzzToken(f *testing.F) {
	f.Add([]byte(testToken("", testAddresses()).encode()))
	fuzzCodec(f, testToken("oslo", testAddresses()),
		func(t token) []byte { return []byte(t.encode()) },
		func(data []byte) (token, error) { return parseToken(string(data)) })
}

func FuzzRecords(f *testing.F) {
	ended := testRecord("s2", "s0")
	ended.ending = &ending{cause: causeRemoved, kept: []deed{{1}}}
	fuzzCodec(f, []record{testRecord("s1", "s0"), ended}, func(r []record) []byte { return appendRecords(nil, r) }, decodeRecords)
}

func FuzzHello(f *testing.F) {
	fuzzCodec(f, hello{7, 1, []record{testRecord("s0", "s0")}, rebuffBlocked}, hello.encode, decodeHello)
}

func FuzzJoinRequest(f *testing.F) {
	fuzzCodec(f, joinRequest{secret{1}, testRecord("s1", "s1")}, joinRequest.encode, decodeJoinRequest)
}

func FuzzJoinReply(f *testing.F) {
	fuzzCodec(f, joinReply{admitted, []record{testRecord("s0", "s0")}, []string{"s0"}}, joinReply.encode, decodeJoinReply)
}

func FuzzAdverts(f *testing.F) {
	fuzzCodec(f, advertSet{stamp{2, 1}, []Advert{{"a", nil, []byte("1")}, {"b", []string{"s1"}, []byte("2")}}}, advertSet.encode, decodeAdverts)
}

func FuzzPulse(f *testing.F) { fuzzCodec(f, pulse{Load{1, 0.5}, follower}, pulse.encode, decodePulse) }

func FuzzPlace(f *testing.F) {
	fuzzCodec(f, place{joined, testRecord("s1", "s0")}, place.encode, decodePlace)
}

func FuzzSiblingHello(f *testing.F) {
	fuzzCodec(f, siblingHello{testRecord("s1", "s0"), testCard("s1", "s1")}, siblingHello.encode, decodeSiblingHello)
}

func FuzzNodeRequest(f *testing.F) {
	fuzzCodec(f, nodeRequest{secret{1}, testCard("n", "s1")}, nodeRequest.encode, decodeNodeRequest)
}

func FuzzInvitation(f *testing.F) {
	fuzzCodec(f, invitation{time.Unix(1e9, 0), 3, "s1", publicKey{1}, []publicKey{{2}}}, invitation.encode, decodeInvitation)
}

func FuzzDecision(f *testing.F) {
	fuzzCodec(f, decision{true, publicKey{1}}, decision.encode, decodeDecision)
}

func FuzzSeat(f *testing.F) { fuzzCodec(f, seat{"w1", "n"}, seat.encode, decodeSeat) }

func FuzzSighting(f *testing.F) { fuzzCodec(f, testAddresses()[0], encodeSighting, decodeSighting) }

func FuzzStamp(f *testing.F) {
	fuzzCodec(f, stamp{2, 1}, func(s stamp) []byte { return s.appendTo(nil) }, decodeStamp)
}

func FuzzKey(f *testing.F) { fuzzCodec(f, testKeys("s0").site, encodeKey, decodeKey) }

func FuzzFrame(f *testing.F) {
	fuzzCodec(f, frame{frameData, []byte("rows")},
		func(f frame) []byte { return append(appendHeader(nil, f.kind, len(f.payload)), f.payload...) },
		func(data []byte) (f frame, err error) {
			f.kind, f.payload, err = (&frameReader{from: bytes.NewReader(data), limit: maxJoinRequest}).next()
			return f, err
		})
}
