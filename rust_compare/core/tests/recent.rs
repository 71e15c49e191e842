use nlsql_core::digest::Digest;
use nlsql_core::scorer::recent::Recent;

#[test]
fn what_is_used_stays_and_the_rest_goes() {
    let mut recent = Recent::new(10_000);
    for number in 0..100_u128 {
        recent.insert(Digest(number), number, 1000);
        assert_eq!(recent.get(Digest(0)), Some(0));
    }
    assert_eq!(recent.get(Digest(99)), Some(99));
    assert!((1..90).all(|number| recent.get(Digest(number)).is_none()));
}
