pub fn strike() -> std::io::Result<()> {
    Ok(())
}
