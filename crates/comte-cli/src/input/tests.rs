use png::{BitDepth, ColorType};

use super::*;

fn wanted(shape: &[usize]) -> Wanted<'_> {
    Wanted { shape, columns: &[], limit: None, max_elements: 1 << 20 }
}

fn load(name: &str, bytes: &[u8], wanted: Wanted) -> Result<Vec<f64>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    read_values(&path, wanted).map(|(values, _)| values).map_err(|error| format!("{error:#}"))
}

#[track_caller]
fn refused(result: Result<Vec<f64>, String>, words: &str) {
    assert!(result.as_ref().is_err_and(|error| error.contains(words)), "expected {words:?}, got {result:?}");
}

fn npy(kind: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': {fortran}, 'shape': ({shape}), }}\n");
    [npy::MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn every_real_type_and_byte_order_is_read() {
    let cases: [(&str, &[u8], f64); 8] = [
        ("|b1", &[1], 1.0),
        ("|i1", &[0xfe], -2.0),
        (">u2", &[1, 2], 258.0),
        ("<i4", &(-70_000i32).to_le_bytes(), -70_000.0),
        (">i8", &(-3i64).to_be_bytes(), -3.0),
        ("<f2", &[0x00, 0xbe], -1.5),
        (">f4", &0.25f32.to_be_bytes(), 0.25),
        ("<f8", &0.1f64.to_le_bytes(), 0.1),
    ];
    for (kind, data, value) in cases {
        assert_eq!(load("x.npy", &npy(kind, "False", "1,", data), wanted(&[1, 1])), Ok(vec![value]), "{kind}");
    }
    if cfg!(target_arch = "x86_64") {
        let data = 0xc000_a000_0000_0000_0000_u128.to_le_bytes();
        assert_eq!(load("x.npy", &npy("<f16", "False", "", &data), wanted(&[1])), Ok(vec![-2.5]));
    }
}

#[test]
fn fortran_order_gives_the_same_samples() {
    let file = npy("|u1", "True", "2, 2, 3", &[0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11]);
    assert_eq!(load("x.npy", &file, wanted(&[1, 2, 3])), Ok((0..12).map(f64::from).collect()));
}

#[test]
fn the_batch_axis_and_axes_of_one_are_optional() {
    for found in [&[28, 28][..], &[1, 28, 28], &[5, 28, 28], &[5, 1, 28, 28], &[5, 28, 28, 1], &[784], &[5, 784]] {
        assert!(fits(found, &[1, 1, 28, 28]), "{found:?}");
    }
    for found in [&[][..], &[28], &[5, 27, 28], &[2, 5, 28, 28], &[56, 14]] {
        assert!(!fits(found, &[1, 1, 28, 28]), "{found:?}");
    }
}

#[test]
fn bad_arrays_are_refused_with_the_cause() {
    let shape = wanted(&[1, 3, 2, 2]);
    refused(load("x.npy", &npy("|u1", "False", "1, 2, 2, 3", &[0; 12]), shape), "numpy.transpose");
    refused(load("x.npy", &npy("|u1", "False", "3, 2, 2", &[0; 11]), shape), "12 bytes of data and 11 follow");
    refused(load("x.npy", &npy("|u1", "False", "0, 3, 2, 2", &[]), shape), "no samples");
    refused(load("x.npy", &npy("<c8", "False", "1,", &[0; 8]), shape), "not a real number");
    refused(load("x.npy", &npy("<f8", "False", "9999999999999, 9999999999999", &[]), shape), "damaged");
    refused(load("x.npy", b"1,2,3", shape), "not a .npy file");
    let file = npy("<f4", "False", "2, 1", &[1f32.to_le_bytes(), f32::NAN.to_le_bytes()].concat());
    refused(load("x.npy", &file, wanted(&[1, 1])), "element [1, 0] is NaN");
    refused(load("x.npy", &file, Wanted { max_elements: 1, ..wanted(&[1, 1]) }), "--max-elements");
}

#[test]
fn tables_as_people_save_them_give_the_clean_result() {
    let utf16: Vec<u8> = "\u{feff}a\tb\r\n1.5\t-2\r\n1200.25\t4".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let tables: [&[u8]; 12] = [
        b"1.5,-2\n1200.25,4",
        b"\xef\xbb\xbf1.5,-2\r\n\r\n1200.25,4\r\n,\r\n",
        b"Sales 2024,\r,\ra,b\rkg,m\r1.5,-2,\r\"1,200.25\",4,\r",
        b"Exported,2024\na,b\n1.5, (2)\n  \n1.20025e3, 4\n",
        b"sep=;\na;b\n1,5;-2\n1.200,25;4\n",
        b"gr\xf6\xdfe;b\n1,5;2-\n1\xa0200,25;4\n",
        "a,b\n\u{ff11}.5,\u{2212}2\n1200.25,+4".as_bytes(),
        b"# made by savetxt 2\n1.5  -2\n1200.25 4\n",
        b",a,b\n0,1.5,-2\n1,1200.25,4\n",
        b",0,1\n0,1.5,-2\n1,1200.25,4\n",
        b"0,1\n1.5,-2.0\n1200.25,4.0\n",
        &utf16,
    ];
    for table in tables {
        let text = String::from_utf8_lossy(table);
        assert_eq!(load("x.csv", table, wanted(&[1, 2])), Ok(vec![1.5, -2.0, 1200.25, 4.0]), "{text}");
    }
    assert_eq!(load("x.csv", b"0,1\n2,3\n", wanted(&[1, 2])), Ok(vec![0.0, 1.0, 2.0, 3.0]));
}

#[test]
fn a_bad_cell_is_named_and_never_taken_for_a_header() {
    let cases: [(&[u8], &str); 9] = [
        (b"a,b\n\n1,2\n3,n/a\n", "row 4, column 2 (b): \"n/a\" is not a number"),
        (b"NaN,2\n3,4\n", "row 1, column 1"),
        (b"a,b\n#DIV/0!,NA\n3,4\n", "row 2, column 1"),
        (b"1,\n3,4\n", "row 1, column 2"),
        (b"1,2\n3,4,5\n", "row 2 has 3 columns"),
        (b"1,2,3\n", "the model takes 2 values"),
        (b"1.200;3\n", "a fraction or thousands"),
        (b"1.5;2.5\n1,5;2\n", "row 2, column 1: \"1,5\" has another decimal mark"),
        (b"a,b\n", "no rows of numbers"),
    ];
    for (table, words) in cases {
        refused(load("x.csv", table, wanted(&[1, 2])), words);
    }
}

#[test]
fn a_row_or_a_column_is_never_lost_or_swapped_in_silence() {
    let columns = ["a".to_owned(), "b".to_owned()];
    let read = |table: &str| load("x.csv", table.as_bytes(), Wanted { columns: &columns, ..wanted(&[1, 2]) });
    for (table, cause) in [
        ("b,a1\n1,2\n", "0 columns named \"a\""),
        (",a\n0,2\n", "0 columns named \"b\""),
        ("n,c,j,a,b\nBo,x,y,1,2\nAl,x,y,,\nCy,x,y,3,4\n", "row 3, column 4 (a)"),
        ("n,c,j,a,b\nAl,x,y,,\nCy,x,y,3,4\n", "row 2, column 4 (a)"),
        ("a,b\n1,\nx,x\n3,4\n", "row 2, column 2 (b)"),
    ] {
        let error = read(table).unwrap_err();
        assert!(error.contains(cause), "{table}: {error}");
    }
    for table in ["# b,a\n2,1\n", "first,second\n1,2\n"] {
        assert_eq!(read(table), Ok(vec![1.0, 2.0]), "{table}");
    }
}

#[test]
fn columns_follow_the_names_of_the_calibration_table() {
    let columns = ["a".to_owned(), "b".to_owned()];
    let wanted = Wanted { columns: &columns, ..wanted(&[1, 2]) };
    assert_eq!(load("x.csv", b"B,note,A\n2,tall,1\n4,,3\n", wanted), Ok(vec![1.0, 2.0, 3.0, 4.0]));
}

/// A picture of two pixels side by side.
fn encode(colour: ColorType, depth: BitDepth, data: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 2, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette(&[11, 20, 30, 10, 20, 30][..]);
    }
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    bytes
}

#[test]
fn pictures_take_the_models_layout_whatever_their_depth() {
    let pictures = [
        encode(ColorType::Rgb, BitDepth::Eight, &[10, 20, 30, 11, 20, 30]),
        encode(ColorType::Rgba, BitDepth::Eight, &[10, 20, 30, 255, 11, 20, 30, 9]),
        encode(ColorType::Rgb, BitDepth::Sixteen, &[10, 10, 20, 20, 30, 30, 11, 11, 20, 20, 30, 30]),
        encode(ColorType::Indexed, BitDepth::One, &[0x80]),
    ];
    for file in pictures {
        assert_eq!(load("x.png", &file, wanted(&[1, 3, 1, 2])), Ok(vec![10.0, 11.0, 20.0, 20.0, 30.0, 30.0]));
        assert_eq!(load("x.png", &file, wanted(&[1, 1, 2, 3])), Ok(vec![10.0, 20.0, 30.0, 11.0, 20.0, 30.0]));
        refused(load("x.png", &file, wanted(&[1, 3, 8, 8])), "2x1 pixels and the model takes 8x8");
        refused(load("x.png", &file[..file.len() - 25], wanted(&[1, 2])), "save it again");
    }
}

#[test]
fn grey_pictures_keep_their_values() {
    let two_bits = encode(ColorType::Grayscale, BitDepth::Two, &[0b0111_0000]);
    let with_alpha = encode(ColorType::GrayscaleAlpha, BitDepth::Eight, &[85, 255, 255, 255]);
    for file in [two_bits, with_alpha] {
        assert_eq!(load("x", &file, wanted(&[1, 2])), Ok(vec![85.0, 255.0]));
    }
    let jpeg = include_bytes!("../../tests/grey.jpg");
    assert_eq!(load("x", jpeg, wanted(&[1, 64])), Ok(vec![77.0; 64]));
    assert_eq!(load("x", jpeg, wanted(&[1, 3, 8, 8])), Ok(vec![77.0; 192]));
    refused(load("x", &jpeg[..jpeg.len() - 3], wanted(&[1, 64])), "cut short");
}
