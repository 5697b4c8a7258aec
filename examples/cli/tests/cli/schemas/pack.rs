use super::*;

#[test]
fn a_pack_string_prints_numbers_and_names_a_record_that_does_not_fit() {
    let site = Site::new();
    append(&site, [Record::new(b"\xff\xfe\x01\x00ab").key(&[0x80; 8]), Record::new(b"\x01"), Record::null()]);
    let printed = |pack: &str| consume(&site, "-c 1 -s").arg(pack).run().succeeds().stdout;
    assert_eq!(printed("h H s"), "-2 256 ab\n");
    assert_eq!(printed("<h >H cc$"), "-257 256 ab\n");
    assert_eq!(printed("<I"), "130815\n");
    assert_eq!(consume(&site, "-c 1 -s key=q -s value=b -K=").run().stdout, "-9187201950435737472=-1\n");

    let ended = consume(&site, "-s i -Z").run().exits(1).saying("offset 1: value: i needs 4 bytes, not 1");
    assert_eq!(ended.saying("1 record could not be decoded").stdout, "-130816\nNULL\n");
    consume(&site, "-c 1 -s i$").run().exits(1).saying("$ expects the end, not 2 more bytes");
    consume(&site, "-s protobuf").run().exits(2).saying("expected avro, json, or a pack string");
    site.produce("-s i").input("1").run().exits(2).saying("a pack string only reads");
}
